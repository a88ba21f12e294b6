//! Sends the outbox to Kafka in order, and frees what Kafka has confirmed.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    time::Duration,
};

use anyhow::Result;
use ebbway_kafka::{Cluster, Outgoing, Settings, TopicSettings};
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time::sleep};
use tracing::{error, warn};

use crate::{
    counts::{Counts, FORWARDED, FORWARDED_BYTES, LOST},
    memory::release_code,
    spool::{Cursor, Spool},
};

/// What is sent before its confirmation is waited for. It bounds the client's memory.
const WINDOW_BYTES: usize = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// An item of the outbox.
#[derive(Serialize, Deserialize)]
pub struct Outbound<'a> {
    pub topic: &'a str,
    pub key: &'a str,
    #[serde(with = "serde_bytes")]
    pub json: &'a [u8],
}

pub struct Uplink {
    pub settings: Settings,
    /// For a topic that has to be created.
    pub partitions: u16,
    pub outbox: Rc<RefCell<Spool>>,
    pub delivered: Rc<Cell<u64>>,
    pub has_grown: Rc<Notify>,
    pub counts: Rc<Counts>,
}

impl Uplink {
    pub async fn run(self) {
        let mut wait = Duration::from_secs(1);
        loop {
            let before = self.delivered.get();
            if let Err(error) = self.send().await {
                warn!("{error:#}; events wait in the spool");
            }
            wait = if self.delivered.get() > before {
                Duration::from_secs(1)
            } else {
                LONGEST_WAIT.min(2 * wait)
            };
            sleep(wait).await;
        }
    }

    /// After a failure a new client starts again from the first event that was not confirmed.
    async fn send(&self) -> Result<()> {
        release_code();
        let cluster = Cluster::for_uplink(&self.settings)?;
        release_code();
        let (mut publisher, mut topics, mut cursor) =
            (cluster.publisher(), BTreeSet::new(), Cursor::at(self.delivered.get()));
        loop {
            let (mut events, mut bytes, mut lost) = (0, 0, 0);
            while bytes < WINDOW_BYTES {
                let wanted = cursor.next;
                let (frame, end) = (self.outbox.borrow().read(&mut cursor)?, self.outbox.borrow().end());
                lost += frame.as_ref().map_or(end, |frame| frame.first).saturating_sub(wanted);
                let Some(frame) = frame else {
                    cursor.next = end.max(wanted);
                    break;
                };
                let mut rest = &frame.payload[..];
                for number in frame.first..frame.end() {
                    let (Outbound { topic, key, json }, after) = postcard::take_from_bytes(rest)?;
                    rest = after;
                    if !topics.contains(topic) {
                        cluster
                            .ensure_topic(
                                topic,
                                TopicSettings { partitions: self.partitions, keeps_for_ever: false },
                            )
                            .await?;
                        topics.insert(topic.to_owned());
                        release_code();
                    }
                    if number >= wanted {
                        publisher
                            .send(Outgoing { topic, partition: None, key: Some(key), bytes: json })
                            .await?;
                        (events, bytes) = (events + 1, bytes + json.len());
                    }
                }
            }
            publisher.flush().await?;
            self.delivered.set(cursor.next);
            self.outbox.borrow_mut().release(cursor.next)?;
            self.counts.add(FORWARDED, "", events);
            self.counts.add(FORWARDED_BYTES, "", bytes as u64);
            if lost > 0 {
                error!("{lost} events in the outbox are damaged, and lost");
                self.counts.add(LOST, "damaged", lost);
            }
            if events == 0 {
                self.has_grown.notified().await;
            }
        }
    }
}
