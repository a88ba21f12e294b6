//! The entries of a topology's control log. The version of each is its offset plus one.

use anyhow::{Context, Result};
use ebbway_fleet::Edit;
use ebbway_kafka::{Outgoing, Place, Publisher};
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};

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
    pub fn decode(bytes: &[u8], offset: i64) -> Result<Self> {
        versioned::decode(FORMAT_VERSION, bytes)
            .with_context(|| format!("cannot read offset {offset} of the control log"))
    }

    pub async fn send(&self, publisher: &mut Publisher, log: &Place) -> Result<()> {
        Ok(publisher.send(Outgoing::to(log, &versioned::encode(FORMAT_VERSION, self)?)).await?)
    }
}
