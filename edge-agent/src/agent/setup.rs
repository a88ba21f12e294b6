//! The tasks that a topology needs beside its stages.

use std::rc::Rc;

use anyhow::Result;
use ebbway_crds::Secrets;
use ebbway_kafka::Settings;
use tokio::{sync::Notify, task::JoinSet};

use crate::{
    inbox::{Inbox, Slot},
    inputs::Connector,
    ledger::Ledger,
    topology::{Given, Topology},
    uplink::Uplink,
};

/// They are made ready before anything is stopped, so that a secret that is missing refuses a reload.
pub struct Setup {
    connectors: Vec<(String, Connector)>,
    kafka: Option<Settings>,
    /// The same only for the same sources and secrets.
    pub inputs: u64,
    pub uplink: u64,
}

/// Remembers a hash of all that it has read.
struct Watched<'a>(&'a dyn Secrets, std::cell::Cell<u64>);

impl Watched<'_> {
    fn note(&self, text: &str) {
        self.1.set(xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), self.1.get()));
    }
}

impl Secrets for Watched<'_> {
    fn read(&self, secret: &ebbway_crds::SecretRef) -> std::io::Result<String> {
        self.0.read(secret).inspect(|text| self.note(text))
    }
}

impl Setup {
    pub fn new(topology: &Topology, given: &Given, secrets: &dyn Secrets) -> Result<Self> {
        let (secrets, mut connectors) = (Watched(secrets, Default::default()), Vec::new());
        for (_, source) in topology.sources().filter(|(index, _)| !given.contains_key(index)) {
            secrets.note(&serde_json::to_string(source)?);
            connectors.push((source.name.clone(), Connector::new(source, &secrets)?));
        }
        let (inputs, spec) = (secrets.1.take(), &topology.manifest.topology);
        let kafka = spec.connections.as_ref().and_then(|connections| connections.kafka.as_ref());
        secrets.note(&serde_json::to_string(&(kafka, spec.partitions))?);
        let kafka = kafka.map(|kafka| Settings::new(kafka, &secrets)).transpose()?;
        Ok(Self { connectors, kafka, inputs, uplink: secrets.1.take() })
    }

    pub fn start_inputs(&mut self, inbox: &Rc<Inbox>, ledger: &Ledger) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        for (name, connector) in self.connectors.drain(..) {
            tasks.spawn_local(connector.run(Slot::new(inbox, &name), ledger.identity().clone()));
        }
        tasks
    }

    pub fn start_uplink(&mut self, inbox: &Inbox, ledger: &Ledger, has_grown: &Rc<Notify>) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        if let Some(settings) = self.kafka.take() {
            let (outbox, delivered) = (ledger.outbox().clone(), ledger.delivered.clone());
            let partitions = ledger.topology().manifest.topology.partitions;
            tasks.spawn_local(
                Uplink {
                    settings,
                    partitions,
                    outbox,
                    delivered,
                    has_grown: has_grown.clone(),
                    counts: inbox.counts.clone(),
                }
                .run(),
            );
        }
        tasks
    }
}
