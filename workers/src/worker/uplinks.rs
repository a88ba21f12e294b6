//! Takes each record of an edge agent once, however often it is sent.
//!
//! An agent numbers its records, and each partition gets its share of them in order and with none missing. So a
//! number that is not above the last is a repeat.

use std::collections::BTreeMap;

use ebbway_kafka::Record;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Uplinks {
    /// The next number of each.
    next: BTreeMap<u64, u64>,
}

#[derive(Deserialize)]
struct Numbered<'a> {
    uplink: &'a str,
    seq: u64,
}

/// What some records would change, once they have been processed.
#[derive(Default)]
pub struct Sifted {
    /// The offsets of the repeats, ascending.
    pub repeats: Vec<i64>,
    next: BTreeMap<u64, u64>,
}

impl Uplinks {
    /// A record with no number is no repeat.
    pub fn sift<'a>(&self, records: impl Iterator<Item = Record<'a>>) -> Sifted {
        let mut sifted = Sifted::default();
        for record in records {
            let Ok(Numbered { uplink, seq }) = serde_json::from_slice(record.bytes) else { continue };
            let Ok(uplink) = u64::from_str_radix(uplink, 16) else { continue };
            let next =
                sifted.next.entry(uplink).or_insert_with(|| self.next.get(&uplink).copied().unwrap_or(0));
            if seq < *next {
                sifted.repeats.push(record.offset);
            } else {
                *next = seq.saturating_add(1);
            }
        }
        sifted
    }

    pub fn accept(&mut self, sifted: Sifted) {
        self.next.extend(sifted.next);
    }
}
