//! What passes between a worker and the autotuner or the API.

use std::collections::BTreeMap;

use ebbway_crds::{ByteSize, Interval, SdoPolicySpec};
use ebbway_engine::Partition;
use ebbway_records::Timestamp;
use ebbway_sdo::tuning::Usage;
use serde::{Deserialize, Serialize};

pub const REPORT_PATH: &str = "/report";

/// The part of a policy that a worker takes while it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LiveLimits {
    pub expiry: Interval,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_objects: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<ByteSize>,
}

impl LiveLimits {
    pub fn new(policy: &SdoPolicySpec, expiry_us: i64) -> Self {
        Self {
            expiry: Interval::from_micros(expiry_us),
            max_objects: policy.max_objects,
            max_memory: policy.max_memory,
        }
    }

    pub fn policy(&self) -> SdoPolicySpec {
        let &Self { expiry, max_objects, max_memory } = self;
        SdoPolicySpec { expiry: Some(expiry), max_objects, max_memory, ..SdoPolicySpec::default() }
    }
}

/// What a worker says of its sources' partitions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// `records` and `usage` count from this time on.
    pub started_at_us: i64,
    pub records: u64,
    pub usage: Usage,
    /// By stage.
    pub events: BTreeMap<String, u64>,
    pub partitions: Vec<PartitionReport>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PartitionReport {
    pub lag: u64,
    pub keys: u64,
    pub resident_keys: u64,
    pub resident_bytes: u64,
    pub expiry_us: i64,
    /// The stream's time, once there has been a record.
    pub now_us: Option<i64>,
}

impl PartitionReport {
    pub fn of(partition: &Partition, lag: u64) -> Self {
        let (resident_keys, resident_bytes) = partition.resident();
        Self {
            lag,
            keys: partition.keys(),
            resident_keys: resident_keys as u64,
            resident_bytes: resident_bytes as u64,
            expiry_us: partition.expiry_us(),
            now_us: (partition.now() != Timestamp::MIN).then_some(partition.now().0),
        }
    }
}
