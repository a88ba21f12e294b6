//! The connectors. Each turns what it reads into JSON or CSV text, and starts again after any failure.

pub mod files;
mod lines;
mod modbus;
mod mqtt;

use std::time::Duration;

use anyhow::{Context, Result};
use ebbway_crds::{Secrets, Source};

use self::{lines::Lines, mqtt::Subscriber};
use crate::inbox::Slot;

const RETRY_PERIOD: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

/// A source with its secrets read.
pub struct Connector {
    source: Source,
    subscriber: Option<Subscriber>,
}

/// What tells this gateway from others.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub folder_id: u64,
    /// The state outlasts the process, so a broker should keep messages for it.
    pub is_lasting: bool,
}

impl Identity {
    /// Gateways that were made from one image have the same folder.
    pub fn uplink(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(self.name.as_bytes(), self.folder_id)
    }
}

impl Connector {
    pub fn new(source: &Source, secrets: &dyn Secrets) -> Result<Self> {
        let subscriber = source.mqtt.as_ref().map(|spec| Subscriber::new(spec, secrets)).transpose();
        Ok(Self {
            source: source.clone(),
            subscriber: subscriber.with_context(|| format!("source `{}`", source.name))?,
        })
    }

    pub async fn run(self, slot: Slot, identity: Identity) {
        loop {
            let error = self
                .read(&slot, &identity)
                .await
                .err()
                .map_or("the other end has closed".into(), |error| format!("{error:#}"));
            slot.set_up(false);
            slot.complain(format_args!("{error}; trying again"));
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    }

    async fn read(&self, slot: &Slot, identity: &Identity) -> Result<()> {
        let (source, lines) = (&self.source, Lines::new(&self.source, slot, &identity.name));
        if let Some(subscriber) = &self.subscriber {
            subscriber.read(source, slot, identity).await
        } else if let Some(spec) = &source.modbus {
            modbus::poll(spec, slot).await
        } else if let Some(udp) = &source.udp {
            lines.receive(&udp.listen).await
        } else if let Some(serial) = &source.serial {
            lines.read_port(serial).await
        } else if let Some(address) = source.tcp.as_ref().and_then(|tcp| tcp.listen.as_ref()) {
            lines.listen(address).await
        } else {
            lines
                .connect(
                    source
                        .tcp
                        .as_ref()
                        .and_then(|tcp| tcp.connect.as_ref())
                        .context("there is no connector")?,
                )
                .await
        }
    }
}

async fn connect(address: &str) -> Result<tokio::net::TcpStream> {
    let attempt =
        async { anyhow::Ok(tokio::time::timeout(TIMEOUT, tokio::net::TcpStream::connect(address)).await??) };
    attempt.await.with_context(|| format!("cannot connect to {address}"))
}
