use std::sync::Arc;

use anyhow::Result;
use ebbway_crds::StateStore;
use ebbway_postgres::PostgresStore;
use ebbway_redis::Redis;

use super::Deployment;

/// Where workers keep checkpoints and idle state.
pub enum Store {
    Redis(Arc<Redis>),
    Postgres(Arc<PostgresStore>),
}

impl Store {
    pub async fn open(deployment: &Deployment, redis: &Redis) -> Result<Self> {
        Ok(
            match deployment
                .file
                .manifest
                .topology
                .connections
                .as_ref()
                .and_then(|connections| connections.state)
            {
                Some(StateStore::Postgres) => {
                    Self::Postgres(PostgresStore::open(deployment.postgres()?).await?.into())
                }
                _ => Self::Redis(redis.clone().into()),
            },
        )
    }

    pub fn name(&self) -> &'static str {
        if let Self::Redis(_) = self { "Redis" } else { "PostgreSQL" }
    }

    pub fn shards(&self) -> Arc<dyn ebbway_sdo::Store> {
        match self {
            Self::Redis(redis) => redis.clone(),
            Self::Postgres(postgres) => postgres.clone(),
        }
    }

    /// That of a shard's last checkpoint, with no claim.
    pub async fn header(&self, shard: &str) -> Result<Option<Vec<u8>>> {
        let header = match self {
            Self::Redis(redis) => redis.header(shard).await?,
            Self::Postgres(postgres) => postgres.header(shard).await?,
        };
        Ok(ebbway_sdo::sealed::open_header(header)?)
    }
}
