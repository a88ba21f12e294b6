//! The expiry window and the caps, which a file may change while the worker runs.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use ebbway_crds::SdoPolicySpec;
use ebbway_local::{managed::LiveLimits, policy};
use tokio::sync::watch;

const READING_PERIOD: Duration = Duration::from_secs(1);

pub struct Limits {
    path: Option<PathBuf>,
    policy: watch::Sender<SdoPolicySpec>,
}

fn read(path: &Path) -> Result<LiveLimits> {
    let parse = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    parse().with_context(|| format!("cannot read the limits in {}", path.display()))
}

impl Limits {
    pub fn new(policy: &SdoPolicySpec, path: Option<PathBuf>) -> Result<Self> {
        let live = path.as_deref().map(read).transpose()?;
        Ok(Self {
            policy: watch::Sender::new(live.map_or_else(|| policy.clone(), |live| live.policy())),
            path,
        })
    }

    /// The caps are for the process, whose number of partitions changes.
    pub fn for_one_of(&self, partitions: usize) -> ebbway_sdo::Limits {
        let partitions = partitions.max(1);
        policy::limits(&self.policy.borrow(), partitions - 1, partitions)
    }

    pub async fn follow(&self) -> Result<()> {
        let (Some(path), mut was_readable) = (&self.path, true) else { return Ok(()) };
        loop {
            tokio::time::sleep(READING_PERIOD).await;
            let live = read(path);
            match (&live, std::mem::replace(&mut was_readable, live.is_ok())) {
                (Ok(live), _) if self.policy.send_replace(live.policy()) != live.policy() => {
                    tracing::info!("the limits are now {}", serde_json::json!(live))
                }
                (Err(error), true) => tracing::warn!("{error:#}; keeping those from before"),
                _ => {}
            }
        }
    }
}
