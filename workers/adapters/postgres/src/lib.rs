//! Connections to PostgreSQL, its migrations, and the state store on it. All tables of a topology are in one schema.

mod store;

use std::{io, time::Duration};

pub use deadpool_postgres::{Client, Transaction};
use deadpool_postgres::{Manager, Pool, PoolError, Runtime};
use ebbway_crds::{PostgresConnection, Secrets};
use postgres_native_tls::MakeTlsConnector;
pub use store::PostgresStore;
use tokio_postgres::{Config, config::SslMode, error::SqlState};

const TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTIONS: usize = 4;
/// The server cuts a longer name short, and two topologies could then share one.
const MAX_NAME_BYTES: usize = 63;
/// A client that freezes must not keep its locks from its successor. Compiling queries only slows ours.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '10s'; SET jit = off";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(#[from] io::Error),
    #[error("the TLS settings for PostgreSQL are wrong")]
    Tls(#[from] ebbway_tls::Error),
    #[error("the URL of PostgreSQL is wrong")]
    Url(#[source] tokio_postgres::Error),
    #[error("cannot use PostgreSQL")]
    Server(#[from] tokio_postgres::Error),
    #[error("PostgreSQL has not given a connection in time")]
    Busy,
    #[error("the tables of the {0} have version {1}, and this version of Ebbway knows only {2}")]
    Newer(&'static str, i32, usize),
    #[error("the database has the encoding {0}, and must have UTF8")]
    Encoding(String),
    #[error("`{0}` is too long for a schema: set `connections.postgres.schema`")]
    LongName(String),
    #[error("the schema `{0}` is that of the prefix {1}: set `connections.postgres.schema`")]
    Taken(String, String),
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        if let PoolError::Backend(error) = error { error.into() } else { Self::Busy }
    }
}

impl Error {
    /// Whether only a change of settings can mend it.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Server(error) => error.code().is_some_and(|code| {
                [
                    SqlState::INVALID_PASSWORD,
                    SqlState::INVALID_AUTHORIZATION_SPECIFICATION,
                    SqlState::INSUFFICIENT_PRIVILEGE,
                ]
                .contains(code)
            }),
            Self::Busy => false,
            _ => true,
        }
    }
}

#[derive(Clone)]
pub struct Postgres {
    pool: Pool,
    schema: String,
    /// The prefix, if the schema is named for it. Two can give one name.
    namesake: Option<String>,
}

impl Postgres {
    /// It connects when it is used. `prefix` is a plain name.
    pub fn new(spec: &PostgresConnection, prefix: &str, secrets: &dyn Secrets) -> Result<Self, Error> {
        let schema =
            spec.schema.clone().unwrap_or_else(|| prefix.to_ascii_lowercase().replace(['.', '-'], "_"));
        if schema.len() > MAX_NAME_BYTES {
            return Err(Error::LongName(schema));
        }
        let mut config: Config = spec.url.parse().map_err(Error::Url)?;
        config.user(&spec.username).application_name("ebbway").connect_timeout(TIMEOUT);
        config.keepalives_idle(TIMEOUT).keepalives_interval(TIMEOUT / 5).tcp_user_timeout(3 * TIMEOUT);
        if let Some(password) = &spec.password {
            config.password(secrets.read(password)?);
        }
        if spec.tls.is_some() {
            config.ssl_mode(SslMode::Require);
        } else if config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(SslMode::Disable);
        }
        let tls =
            MakeTlsConnector::new(ebbway_tls::connector(&spec.tls.clone().unwrap_or_default(), secrets)?);
        let session = format!("{SESSION}; SET search_path = \"{schema}\"");
        let prepare = deadpool_postgres::Hook::async_fn(move |client, _| {
            let session = session.clone();
            Box::pin(async move {
                client.batch_execute(&session).await.map_err(deadpool_postgres::HookError::Backend)
            })
        });
        let pool = Pool::builder(Manager::new(config, tls)).max_size(CONNECTIONS).runtime(Runtime::Tokio1);
        let pool = pool.create_timeout(Some(TIMEOUT)).wait_timeout(Some(6 * TIMEOUT)).post_create(prepare);
        Ok(Self {
            pool: pool.build().expect("its timeouts have a runtime"),
            schema,
            namesake: spec.schema.is_none().then(|| prefix.into()),
        })
    }

    pub async fn client(&self) -> Result<Client, Error> {
        Ok(self.pool.get().await?)
    }

    /// Runs those of `steps` that the tables of `subject` have not had, all or none.
    pub async fn migrate(&self, subject: &'static str, steps: &[&str]) -> Result<(), Error> {
        let (mut client, schema) = (self.client().await?, &self.schema);
        let encoding: String = client.query_one("SHOW server_encoding", &[]).await?.try_get(0)?;
        if encoding != "UTF8" {
            return Err(Error::Encoding(encoding));
        }
        let transaction = client.transaction().await?;
        transaction.execute("SELECT pg_advisory_xact_lock(hashtext($1))", &[schema]).await?;
        // Asked first, as the schema may have been made for a user who can make none.
        if transaction.query_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[schema]).await?.is_none() {
            transaction.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await?;
        }
        let table = "CREATE TABLE IF NOT EXISTS migrations (subject text, version int, prefix text, PRIMARY KEY (subject, version))";
        transaction.batch_execute(table).await?;
        if let Some(other) = transaction
            .query_opt("SELECT prefix FROM migrations WHERE prefix <> $1 LIMIT 1", &[&self.namesake])
            .await?
        {
            return Err(Error::Taken(schema.clone(), other.try_get(0)?));
        }
        let latest = "SELECT coalesce(max(version), 0) FROM migrations WHERE subject = $1";
        let done: i32 = transaction.query_one(latest, &[&subject]).await?.try_get(0)?;
        let to_do = steps.get(done as usize..).ok_or(Error::Newer(subject, done, steps.len()))?;
        for (step, version) in to_do.iter().zip(done + 1..) {
            transaction.batch_execute(step).await?;
            transaction
                .execute("INSERT INTO migrations VALUES ($1, $2, $3)", &[&subject, &version, &self.namesake])
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}
