//! Where a partition's events and rejected records go.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
};

use anyhow::{Result, ensure};
use ebbway_crds::Sink;
use ebbway_engine::Event;
use ebbway_history::Parcel;
use ebbway_kafka::{Outgoing, Place, Publisher};
use ebbway_records::Rejection;

use super::Worker;
use crate::{
    gateway::Texts,
    parcels,
    service::{Deployment, failure::Refusal},
};

/// Escaping can make a text six times as long, and no record may be too large for the dead-letter topic.
const MAX_REJECTED_TEXT_BYTES: usize = 16 << 10;

pub struct Routes {
    topics: Vec<(Sink, String)>,
    /// For a topology with no sinks.
    standard_output: Option<File>,
    drivers: Option<(Texts, Place)>,
    /// With its outbox, and the partitions of that.
    history: Option<(Sink, String, u16)>,
    dead_letter_topic: String,
}

/// Where a sink goes on reading a topic, which it has taken up to `offset`.
pub async fn resume(
    worker: &Worker,
    (sink, place): (&str, &Place),
    offset: i64,
    may_skip: bool,
) -> Result<i64> {
    let held = worker.deployment.cluster.offsets(place).await?;
    let expired =
        format!("records for sink {sink} expired before it took them; `--skip-expired` goes on without them");
    ensure!(offset >= held.start || may_skip || worker.skips_expired, Refusal(expired));
    Ok(if (held.start..=held.end).contains(&offset) { offset } else { held.start })
}

impl Routes {
    /// Creates the topics that do not exist.
    pub async fn prepare(deployment: &Deployment) -> Result<Self> {
        let topology = &deployment.file.manifest.topology;

        let mut topics = Vec::new();
        for sink in
            topology.sinks.iter().filter(|sink| sink.kafka.is_some() || sink.webhook.is_some()).cloned()
        {
            let topic =
                sink.kafka.as_ref().map_or_else(|| deployment.outbox(&sink), |kafka| kafka.topic.clone());
            deployment.ensure_topic(&topic, topology.partitions).await?;
            topics.push((sink, topic));
        }
        let dead_letter_topic = topology
            .dead_letter
            .as_ref()
            .map_or_else(|| deployment.name("rejected"), |kafka| kafka.topic.clone());
        deployment.ensure_topic(&dead_letter_topic, 1).await?;
        let standard_output = topology
            .sinks
            .is_empty()
            .then(|| io::stdout().as_fd().try_clone_to_owned())
            .transpose()?
            .map(File::from);
        let drivers = match Texts::of(topology) {
            Some(texts) => Some((texts, deployment.downlink_log().await?)),
            None => None,
        };
        let history = match topology.history().map(|sink| (sink.clone(), deployment.outbox(sink))) {
            Some((sink, topic)) => {
                Some((sink, topic.clone(), deployment.ensure_topic(&topic, topology.partitions).await?))
            }
            None => None,
        };
        Ok(Self { topics, standard_output, drivers, history, dead_letter_topic })
    }

    pub fn history_takes(&self, table: &str) -> bool {
        self.history.as_ref().is_some_and(|(sink, ..)| sink.takes(table))
    }

    /// Empties `parcel`. Those of one partition keep their order.
    pub async fn send_history(
        &self,
        parcel: &mut Parcel,
        partition: u16,
        publisher: &mut Publisher,
    ) -> Result<()> {
        if let Some((_, topic, partitions)) = self.history.as_ref().filter(|_| !parcel.is_empty()) {
            let bytes = &parcels::encode(parcel)?;
            publisher
                .send(Outgoing { topic, partition: Some(partition % partitions), key: None, bytes })
                .await?;
        }
        parcel.clear();
        Ok(())
    }

    pub async fn send_event(&self, event: &Event, bytes: &[u8], publisher: &mut Publisher) -> Result<()> {
        // Those with no key of their own keep their order by that of their stage.
        let key = Some(if event.key.is_empty() { event.stage.as_str() } else { &event.key });
        for (_, topic) in self.topics.iter().filter(|(sink, _)| sink.takes(&event.stage)) {
            publisher.send(Outgoing { topic, partition: None, key, bytes }).await?;
        }
        if let Some((texts, log)) = &self.drivers {
            for notice in texts.notices(event.kind, bytes) {
                publisher.send(Outgoing::to(log, &serde_json::to_vec(&notice)?)).await?;
            }
        }
        if let Some(mut output) = self.standard_output.as_ref() {
            output
                .write_all(&[bytes, b"\n"].concat())
                .map_err(|error| Refusal(format!("cannot write events: {error}")))?;
        }
        Ok(())
    }

    /// A text that is cut short is still whole in its own topic, at the offset that is given as its line.
    pub async fn send_rejection(&self, mut rejection: Rejection, publisher: &mut Publisher) -> Result<()> {
        rejection.text.truncate(rejection.text.floor_char_boundary(MAX_REJECTED_TEXT_BYTES));
        let (key, bytes) =
            (format!("{}@{}", rejection.input, rejection.line), serde_json::to_vec(&rejection)?);
        Ok(publisher
            .send(Outgoing {
                topic: &self.dead_letter_topic,
                partition: None,
                key: Some(&key),
                bytes: &bytes,
            })
            .await?)
    }
}
