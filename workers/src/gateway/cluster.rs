//! A gateway that keeps everything in Kafka.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use ebbway_kafka::{Fetcher, Outgoing, Place};
use serde::Serialize;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use super::{
    Door,
    counts::Counts,
    hub::{Hub, Records},
};
use crate::service::{
    Deployment,
    failure::{Refusal, persist},
};

/// Well under a broker's default limit.
const MESSAGE_BYTES: usize = 64 << 10;
/// Between two batches. It is what lets a batch fill, and what an acknowledgement can be delayed by.
const PAUSE: Duration = Duration::from_millis(10);
/// For the acknowledgements that are under way at a stop.
const GRACE: Duration = Duration::from_millis(500);
/// So many notices from before its start are read, for the orders that are still open.
const NOTICES_BACK: i64 = 10_000;

struct Gateway<'a> {
    deployment: &'a Deployment,
    hub: &'a Hub,
    fetcher: Fetcher,
    roster: Place,
    downlink: Place,
    /// The first offset of the roster that has not been applied.
    applied: watch::Sender<i64>,
}

pub async fn serve(
    deployment: &Deployment,
    topic: &str,
    door: &Door,
    counts: Arc<Counts>,
    stop: &CancellationToken,
) -> Result<()> {
    let (topology, raw_topic) = (&deployment.file.manifest.topology, deployment.name("messages"));
    let prepare = persist(|| async {
        deployment.ensure_topic(&raw_topic, 1).await?;
        let (roster, downlink) = (deployment.roster_log().await?, deployment.downlink_log().await?);
        let end = deployment.cluster.offsets(&roster).await?.end;
        Ok((deployment.ensure_topic(topic, topology.partitions).await?, roster, end, downlink))
    });
    let Some((partitions, roster, roster_end, downlink)) =
        stop.run_until_cancelled(prepare).await.transpose()?
    else {
        return Ok(());
    };
    let (hub, fetcher) = (
        Hub::new(topology, partitions, counts.clone())?,
        Fetcher::start(&deployment.settings, &deployment.prefix)?,
    );
    let gateway =
        Gateway { deployment, hub: &hub, fetcher, roster, downlink, applied: watch::Sender::new(0) };
    let listen = async {
        gateway.applied.subscribe().wait_for(|&applied| applied >= roster_end).await?;
        let sockets = door.open(&hub).await?;
        counts.set_listening(true);
        sockets.serve().await
    };
    let until_stopped = async {
        stop.run_until_cancelled(listen).await.transpose()?;
        counts.set_listening(false);
        sleep(GRACE).await;
        Ok(())
    };
    tokio::select! {
        result = until_stopped => result,
        result = gateway.write_records(topic, &raw_topic) => result,
        result = gateway.write_entries() => result,
        result = gateway.write_answers() => result,
        result = gateway.follow_roster() => result,
        result = gateway.follow_downlink() => result,
    }
}

impl Gateway<'_> {
    /// Tries until Kafka has them all, and returns the offset of the last. The repeats that this may leave do no harm.
    async fn write<'a>(&self, messages: impl Iterator<Item = Outgoing<'a>> + Clone) -> Result<Option<i64>> {
        persist(|| async {
            let mut publisher = self.deployment.cluster.publisher();
            let attempt = async {
                for message in messages.clone() {
                    publisher.send(message).await?;
                }
                publisher.flush().await
            };
            let result = attempt.await;
            self.hub.counts.set_failing(result.is_err());
            Ok(result?)
        })
        .await
    }

    async fn append(&self, log: &Place, items: &[impl Serialize]) -> Result<Option<i64>> {
        let lines = items.iter().map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?;
        self.write(lines.iter().map(|line| Outgoing::to(log, line))).await
    }

    async fn write_records(&self, topic: &str, raw_topic: &str) -> Result<()> {
        loop {
            let (Records { positions, raw, bytes }, ticket) = self.hub.records.take().await;
            let positions = (0..).zip(&positions).flat_map(|(partition, lines)| {
                pieces(lines).map(move |bytes| Outgoing {
                    topic,
                    partition: Some(partition),
                    key: None,
                    bytes,
                })
            });
            let raw = raw.iter().map(|(key, line)| Outgoing {
                topic: raw_topic,
                partition: None,
                key: Some(key),
                bytes: line.as_bytes(),
            });
            self.write(positions.chain(raw)).instrument(info_span!("publish", bytes)).await?;
            ticket.finish();
            if self.hub.congestion().is_none() {
                sleep(PAUSE).await;
            }
        }
    }

    async fn write_entries(&self) -> Result<()> {
        loop {
            let (entries, ticket) = self.hub.entries.take().await;
            let last = self
                .append(&self.roster, &entries)
                .instrument(info_span!("register", entries = entries.len()))
                .await?;
            self.applied.subscribe().wait_for(|&applied| Some(applied) > last).await?;
            ticket.finish();
        }
    }

    async fn write_answers(&self) -> Result<()> {
        loop {
            self.append(&self.downlink, &self.hub.answers.take().await.0).await?;
        }
    }

    async fn follow_roster(&self) -> Result<()> {
        persist(|| async {
            let (held, next) = (self.deployment.cluster.offsets(&self.roster).await?, *self.applied.borrow());
            let lost = format!(
                "topic {} has lost records, and with them terminals; it must be kept for ever",
                self.roster.topic
            );
            ensure!((held.start..=held.end).contains(&next), Refusal(lost));
            let mut subscription = self.fetcher.subscribe(&self.roster, next);
            loop {
                let chunk = subscription.next().await?;
                for record in chunk.records() {
                    match serde_json::from_slice(record.bytes) {
                        Ok(entry) => self.hub.apply_entry(&entry),
                        Err(_) => {
                            warn!("offset {} of {} is no entry, and is ignored", record.offset, self.roster)
                        }
                    }
                }
                self.applied.send_replace(chunk.next_offset);
            }
        })
        .await
    }

    async fn follow_downlink(&self) -> Result<()> {
        persist(|| async {
            let held = self.deployment.cluster.offsets(&self.downlink).await?;
            let mut subscription =
                self.fetcher.subscribe(&self.downlink, held.start.max(held.end - NOTICES_BACK));
            // An order from before must not be sent until its answer has had its turn.
            let mut notices = Vec::new();
            loop {
                let chunk = subscription.next().await?;
                notices
                    .extend(chunk.records().filter_map(|record| serde_json::from_slice(record.bytes).ok()));
                if chunk.next_offset >= held.end {
                    notices.drain(..).for_each(|notice| self.hub.apply_notice(notice));
                }
            }
        })
        .await
    }
}

/// Whole lines, of about `MESSAGE_BYTES` together.
fn pieces(mut lines: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let past = lines.get(MESSAGE_BYTES..).and_then(|rest| rest.iter().position(|&byte| byte == b'\n'));
        lines
            .split_off(..past.map_or(lines.len(), |past| MESSAGE_BYTES + past + 1))
            .filter(|piece| !piece.is_empty())
    })
}
