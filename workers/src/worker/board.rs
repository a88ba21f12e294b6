//! Where the source partitions of all workers report how far they are. [`ebbway_engine::quiet`] has the logic.
//!
//! A report changes no result by itself: it only leads to a tick, which is journalled, or to a pause.

use std::{
    collections::{HashMap, VecDeque},
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::Result;
use ebbway_engine::quiet::{Report, agreed_time};
use ebbway_records::Timestamp;
use ebbway_redis::Redis;

use super::{Worker, source::Source};
use crate::service::lock;

pub const PERIOD: Duration = Duration::from_millis(50);
/// A producer's records for one partition may be on their way while later ones have reached another.
const SETTLING: Duration = Duration::from_secs(1);

pub struct Board {
    key: String,
    /// By `TOPIC/PARTITION`, each with whether Redis has yet to be told.
    reports: Mutex<HashMap<String, (Report, bool)>>,
}

impl Board {
    pub fn new(prefix: &str) -> Self {
        Self { key: format!("{prefix}:clocks"), reports: Mutex::default() }
    }

    /// While Redis is down, so are the partitions, and they say why.
    pub async fn keep_up(&self, redis: &Redis) -> Result<()> {
        loop {
            tokio::time::sleep(PERIOD).await;
            let ours: Vec<_> = lock(&self.reports)
                .iter_mut()
                .filter_map(|(name, (report, is_new))| {
                    std::mem::take(is_new).then(|| (name.clone(), serde_json::json!(report).to_string()))
                })
                .collect();
            if ours.is_empty() {
                continue;
            }
            let all = redis.swap_notices(&self.key, ours).await.unwrap_or_default();
            let mut reports = lock(&self.reports);
            for (name, text) in all {
                if let (Ok(report), None | Some((_, false))) =
                    (serde_json::from_str(&text), reports.get(&name))
                {
                    reports.insert(name, (report, false));
                }
            }
        }
    }
}

/// One partition's view of those that it shares windows with.
pub struct Peers<'a> {
    board: &'a Board,
    own: &'a str,
    all: Vec<&'a str>,
    /// The agreed times of the last moments.
    samples: VecDeque<(Instant, Timestamp)>,
}

impl<'a> Peers<'a> {
    pub fn new(worker: &'a Worker, source: &'a Source, partition: u16) -> Self {
        let sources =
            worker.sources.iter().filter(|other| worker.plan.peers[source.segment] >> other.segment & 1 == 1);
        let all = sources.flat_map(|source| &source.input_names).map(String::as_str).collect();
        Self {
            board: &worker.board,
            own: &source.input_names[usize::from(partition)],
            all,
            samples: VecDeque::new(),
        }
    }

    pub fn post(&self, report: Report) {
        lock(&self.board.reports).insert(self.own.into(), (report, true));
    }

    /// `None` until all have reported.
    fn reports(&self) -> Option<Vec<Report>> {
        let reports = lock(&self.board.reports);
        self.all.iter().map(|name| Some(reports.get(*name)?.0)).collect()
    }

    /// A time that all records which the brokers now have are enough to reach. Call it at each tick.
    pub fn settled_time(&mut self) -> Option<Timestamp> {
        self.samples
            .extend(self.reports().as_deref().and_then(agreed_time).map(|time| (Instant::now(), time)));
        std::iter::from_fn(|| self.samples.pop_front_if(|(at, _)| at.elapsed() >= SETTLING))
            .last()
            .map(|(_, time)| time)
    }

    /// The stream's time at the last record of any.
    pub fn last_heard(&self) -> Timestamp {
        self.reports().into_iter().flatten().map(|report| report.heard).max().unwrap_or(Timestamp::MAX)
    }

    /// The least watermark of those that have a backlog.
    pub fn slowest(&self) -> Timestamp {
        self.reports().map_or(Timestamp::MIN, |all| {
            all.iter().filter_map(|report| report.behind_at).min().unwrap_or(Timestamp::MAX)
        })
    }
}
