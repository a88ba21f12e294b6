//! What the intake holds: all that the stages' results depend on.

use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Message {
    /// By the [gateway's clock](crate::clock).
    pub arrived: Timestamp,
    pub line: u64,
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
}

/// Sources go by their numbers, as a checkpoint comes before any change of the topology.
#[derive(Serialize, Deserialize)]
pub enum Entry {
    Messages {
        source: u16,
        messages: Vec<Message>,
        /// The fingerprints of those that a broker may send again.
        receipts: Vec<u64>,
        /// That of the files that they are from.
        files: Option<u128>,
    },
    Tick {
        now: Timestamp,
        /// Each a source, the time that it has come to, and whether that is certain.
        times: Vec<(u16, Timestamp, bool)>,
        /// Here, it saves sending much again after a crash.
        delivered: u64,
    },
    /// All windows and alarms close, and the stages start afresh.
    Close,
}
