//! The entries of a topology's control log. The version of each is its offset plus one.

use anyhow::{Context, Result};
use ebbway_fleet::Edit;
use ebbway_kafka::{Outgoing, Place, Publisher};
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};

/// The log is kept for ever, so a stray message in it must not be able to stop the workers.
const MAGIC: &[u8] = b"\0ebbway";
const FORMAT_VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub enum Command {
    Edit(Edit),
    /// The source's topic is not partitioned by its key, so all its partitions must exchange records.
    Rekey {
        source: String,
    },
}

impl Command {
    /// `None` for a message that Ebbway did not write.
    pub fn decode(bytes: &[u8], offset: i64) -> Result<Option<Self>> {
        let command = bytes.strip_prefix(MAGIC).map(|bytes| versioned::decode(FORMAT_VERSION, bytes));
        command.transpose().with_context(|| format!("cannot read offset {offset} of the control log"))
    }

    pub async fn send(&self, publisher: &mut Publisher, log: &Place) -> Result<()> {
        let bytes = [MAGIC, &versioned::encode(FORMAT_VERSION, self)?].concat();
        Ok(publisher.send(Outgoing::to(log, &bytes)).await?)
    }
}
