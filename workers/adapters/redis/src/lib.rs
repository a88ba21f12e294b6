//! Redis, as the state store and as the live view. No other crate knows which client is used.

mod live;
mod notices;
mod store;

use std::{io, time::Duration};

use ebbway_crds::{RedisConnection, Secrets};
use fred::{
    prelude::*,
    types::{InfoKind, config::UnresponsiveConfig, scan::Scanner},
};
use futures::{StreamExt, TryStreamExt, future::try_join_all};
pub use live::LiveEntry;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Scripts that are refused up front when memory is full came with this version.
const OLDEST_VERSION: u32 = 7;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(#[from] io::Error),
    #[error("the TLS settings for Redis are wrong")]
    Tls(#[from] ebbway_tls::Error),
    #[error("cannot use Redis")]
    Redis(#[from] fred::error::Error),
    #[error("Redis has `maxmemory-policy {0}`, and so may evict state: set it to `noeviction`")]
    Evicts(String),
    #[error("Redis is version {0}, and must be {OLDEST_VERSION} or later")]
    TooOld(String),
}

impl Error {
    /// Whether only a change of settings can mend it.
    pub fn is_lasting(&self) -> bool {
        !matches!(self, Self::Redis(error) if !matches!(error.kind(), ErrorKind::Auth | ErrorKind::Config | ErrorKind::Url | ErrorKind::Tls))
    }
}

#[derive(Clone)]
pub struct Redis {
    client: Client,
}

impl Redis {
    /// Once connected, it reconnects by itself.
    pub async fn connect(spec: &RedisConnection, secrets: &(dyn Secrets + Sync)) -> Result<Self, Error> {
        let mut config = Config::from_url(&spec.url)?;
        config.username.clone_from(&spec.username);
        config.password = spec.password.as_ref().map(|secret| secrets.read(secret)).transpose()?;
        if let Some(tls) = &spec.tls {
            config.tls = Some(ebbway_tls::connector(tls, secrets)?.into());
        }
        // The client's defaults are to wait for ever, buffer without limit and never reconnect.
        let client = Builder::from_config(config)
            .with_performance_config(|performance| performance.default_command_timeout = TIMEOUT)
            .with_connection_config(|connection| {
                connection.connection_timeout = TIMEOUT;
                connection.max_command_buffer_len = 1 << 16;
                connection.unresponsive =
                    UnresponsiveConfig { max_timeout: Some(TIMEOUT), interval: TIMEOUT / 4 };
                connection.tcp.nodelay = Some(true);
            })
            .set_policy(ReconnectPolicy::new_exponential(0, 50, 2000, 2))
            .build()?;
        client.init().await?;
        Ok(Self { client })
    }

    /// Deletes the shards, the live view and the notices of a prefix, which has no colon and no wildcard. Returns the
    /// number of keys.
    pub async fn purge(&self, prefix: &str) -> Result<u64, Error> {
        let mut deleted = 0;
        for pattern in [
            format!("{{{prefix}:*"),
            format!("{prefix}:live:*"),
            format!("{prefix}:clocks"),
            format!("{prefix}:reports"),
        ] {
            let mut pages = if self.client.is_clustered() {
                self.client.scan_cluster(pattern, Some(1000), None).boxed()
            } else {
                self.client.scan(pattern, Some(1000), None).boxed()
            };
            while let Some(mut page) = pages.try_next().await? {
                let keys = page.take_results().unwrap_or_default();
                deleted += try_join_all(keys.into_iter().map(|key| self.client.unlink::<u64, _>(key)))
                    .await?
                    .iter()
                    .sum::<u64>();
            }
        }
        Ok(deleted)
    }

    /// Fails unless every primary will keep what it is given.
    pub async fn check(&self) -> Result<(), Error> {
        let Some(cluster) = self.client.cached_cluster_state() else { return check_node(&self.client).await };
        for node in cluster.unique_primary_nodes() {
            check_node(&self.client.with_cluster_node(node)).await?;
        }
        Ok(())
    }
}

/// Hosted services forbid CONFIG, and all allow INFO.
async fn check_node(node: &impl ClientLike) -> Result<(), Error> {
    let info: String = node.info(Some(InfoKind::Default)).await?;
    let field = |name| info.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    if let Some(version) = field("redis_version:")
        && version.split('.').next().and_then(|major| major.parse().ok()) < Some(OLDEST_VERSION)
    {
        return Err(Error::TooOld(version.into()));
    }
    match field("maxmemory_policy:") {
        Some("noeviction") => Ok(()),
        policy => Err(Error::Evicts(policy.unwrap_or("unknown").into())),
    }
}
