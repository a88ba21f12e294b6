//! A partition's record of all that it did which did not come from its input, and of where it did it.
//!
//! An entry is durable before anything is emitted because of it, so a replay does the same at the same
//! offset. Each owner first appends a claim, whose offset is its token. An entry counts only if it has
//! the token of the last claim before it, which shuts out an old owner that is still writing.

use std::collections::VecDeque;

use anyhow::Result;
use ebbway_kafka::{Cluster, Fetcher, Outgoing, Place, Publisher};
use ebbway_records::Timestamp;
use ebbway_sdo::{StoreError, versioned};
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u8 = 1;

/// The next offset that the stages will read. Once a partition reads the exchange, it always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cursor {
    Source(i64),
    Exchange(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Takes the control log's edits up to this version.
    Control(u64),
    /// Moves the clock on while the input is quiet.
    Tick(Timestamp),
    Rekey,
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Claim,
    /// The owner may have emitted something from here on.
    Begin,
    Action {
        token: i64,
        at: Cursor,
        action: Action,
    },
}

/// Where to go on reading a journal, and whose entries count there.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    offset: i64,
    token: i64,
}

pub struct Journal {
    place: Place,
    publisher: Publisher,
    /// What earlier owners did after the checkpoint, each with its own bookmark.
    to_replay: VecDeque<(Bookmark, Cursor, Action)>,
    end: Bookmark,
    /// Whether anyone has worked on the partition since the checkpoint's own owner.
    pub had_later_owners: bool,
}

impl Journal {
    pub async fn claim(cluster: &Cluster, fetcher: &Fetcher, place: Place, from: Bookmark) -> Result<Self> {
        let mut publisher = cluster.publisher();
        let claim = publisher
            .append(Outgoing::to(&place, &versioned::encode(FORMAT_VERSION, &Entry::Claim)?))
            .await?;
        let (mut owner, mut to_replay, mut had_later_owners) = (from.token, VecDeque::new(), false);
        if from.offset < claim {
            let start = from.offset.max(cluster.offsets(&place).await?.start);
            let read = fetcher.read(&place, start..claim, |record| {
                match versioned::decode(FORMAT_VERSION, record.bytes)? {
                    Entry::Claim => owner = record.offset,
                    Entry::Begin => had_later_owners = true,
                    Entry::Action { token, at, action } if token == owner => {
                        to_replay.push_back((Bookmark { offset: record.offset, token }, at, action));
                    }
                    Entry::Action { .. } => {}
                }
                anyhow::Ok(())
            });
            read.await?;
        }
        let end = Bookmark { offset: claim + 1, token: claim };
        Ok(Self { place, publisher, to_replay, end, had_later_owners })
    }

    pub fn bookmark(&self) -> Bookmark {
        self.to_replay.front().map_or(self.end, |(bookmark, ..)| *bookmark)
    }

    /// Where the next action to replay was taken.
    pub fn next_stop(&self) -> Option<Cursor> {
        self.to_replay.front().map(|(_, at, _)| *at)
    }

    pub fn will_rekey(&self) -> bool {
        self.to_replay.iter().any(|(.., action)| *action == Action::Rekey)
    }

    pub fn take_due(&mut self, cursor: Cursor) -> Option<Action> {
        self.to_replay.pop_front_if(|(_, at, _)| *at <= cursor).map(|(.., action)| action)
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.append(&Entry::Begin).await
    }

    pub async fn record(&mut self, at: Cursor, action: Action) -> Result<()> {
        self.append(&Entry::Action { token: self.end.token, at, action }).await
    }

    /// Fails if anyone else has written since this owner's claim.
    async fn append(&mut self, entry: &Entry) -> Result<()> {
        let entry = versioned::encode(FORMAT_VERSION, entry)?;
        if self.publisher.append(Outgoing::to(&self.place, &entry)).await? != self.end.offset {
            return Err(StoreError::Fenced(self.place.to_string()).into());
        }
        self.end.offset += 1;
        Ok(())
    }
}
