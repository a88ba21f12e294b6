//! Where a run has come to in its input, as stored with each partition's checkpoint.

use anyhow::Result;
use ebbway_engine::{Doubt, StreamClock};
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u8 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// The fingerprint of the input; `None` for one that cannot be read again.
    pub input: Option<u128>,
    /// The rows done, counted over all partitions in the order of processing.
    pub rows: u64,
    pub is_finished: bool,
    pub clock_at_start: StreamClock,
    pub clock: StreamClock,
    /// The rows of all earlier inputs, so that ties between two runs keep their order.
    pub rows_before: u64,
    pub doubt_at_start: Doubt,
    pub doubt: Doubt,
}

impl Position {
    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(versioned::encode(FORMAT_VERSION, self)?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(versioned::decode(FORMAT_VERSION, bytes)?)
    }
}

/// How a run begins.
pub struct Start {
    pub position: Position,
    /// For each lane, the rows that an interrupted run of this input has done.
    pub rows_done: Vec<u64>,
}

impl Start {
    /// An interrupted input is read again from its start, to bring the clock back to where it was.
    pub fn find(input: Option<u128>, stored: &[Option<Position>]) -> Self {
        let is_of_this_input = |position: &&Position| input.is_some() && position.input == input;
        let interrupted =
            stored.iter().flatten().filter(is_of_this_input).find(|position| !position.is_finished);
        let (clock, doubt) =
            match (interrupted, stored.iter().flatten().max_by_key(|position| position.clock.now())) {
                (Some(position), _) => (position.clock_at_start.clone(), position.doubt_at_start.clone()),
                (None, latest) => latest
                    .map(|position| (position.clock.clone(), position.doubt.clone()))
                    .unwrap_or_default(),
            };
        let after = |position: &Position| position.rows_before + position.rows;
        let rows_before = interrupted.map_or_else(
            || stored.iter().flatten().map(after).max().unwrap_or(0),
            |position| position.rows_before,
        );
        let done = |position: &Option<Position>| {
            interrupted.and(position.as_ref()).filter(is_of_this_input).map_or(0, |position| position.rows)
        };
        Self {
            position: Position {
                input,
                rows: 0,
                is_finished: false,
                clock_at_start: clock.clone(),
                clock,
                rows_before,
                doubt_at_start: doubt.clone(),
                doubt,
            },
            rows_done: stored.iter().map(done).collect(),
        }
    }

    pub fn rows_done_by_all(&self) -> u64 {
        self.rows_done.iter().copied().min().unwrap_or(0)
    }
}
