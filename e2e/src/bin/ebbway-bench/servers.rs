//! Kafka, Redis and PostgreSQL, and a topology with an API on them.

use std::{fs, path::Path};

use anyhow::Result;
use ebbway_e2e::{api::Api, kafka::Kafka, postgres::Postgres, redis::Redis, server::Server};
use serde_json::{Value, json};

use crate::ebbway;

/// Else its defaults, so it waits for the disk.
const SETTINGS: &str = "-c shared_buffers=1GB -c max_wal_size=2GB -c maintenance_work_mem=1GB";

pub struct Servers<'a> {
    pub kafka: Kafka,
    pub redis: Redis,
    pub postgres: Postgres,
    folder: &'a Path,
}

impl<'a> Servers<'a> {
    pub fn start(folder: &'a Path) -> Result<Self> {
        let this = Self {
            kafka: Kafka::start()?,
            redis: Redis::start("")?,
            postgres: Postgres::start_on("127.0.0.1", SETTINGS)?,
            folder,
        };
        this.kafka.create_topic("fixes", 16)?;
        this.describe(this.spec("bench", "fixes", this.postgres.connection())).map(|()| this)
    }

    pub fn spec(&self, prefix: &str, topic: &str, postgres: Value) -> Value {
        json!({
            "connections": {"prefix": prefix, "kafka": {"brokers": [self.kafka.address]}, "redis": {"url": self.redis.url()}, "postgres": postgres},
            "sources": [{
                "name": "cars", "key": "id", "time": {"field": "time"}, "kafka": {"topic": topic},
                "position": {"lat": "lat", "lon": "lon", "speed": "speed"},
            }],
            "stages": [{"name": "speeding", "input": "cars", "overspeed": {"limit": 130}}],
            "api": {},
        })
    }

    /// Writes `topology.yaml`.
    pub fn describe(&self, spec: Value) -> Result<()> {
        let resource = json!({"apiVersion": "ebbway.dev/v1alpha1", "kind": "StreamTopology", "metadata": {"name": "bench"}, "spec": spec});
        Ok(fs::write(self.folder.join("topology.yaml"), resource.to_string())?)
    }

    pub fn launch(&self, command: &str) -> Result<Server> {
        let log = self.folder.join(format!("{}.log", &command[..3]));
        fs::write(&log, "")?;
        Server::start(
            ebbway(self.folder)?.args(command.split(' ')).args(["topology.yaml", "--listen=127.0.0.1:0"]),
            &log,
        )
    }

    pub fn api(&self) -> Result<(Server, Api)> {
        let server = self.launch("api --api=127.0.0.1:0")?;
        let api = Api::new(&server.logged_after("the console on ")?, None)?;
        Ok((server, api))
    }
}
