//! What one partition shows in the live view: its keys' state, and its queries' latest results.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use ebbway_crds::Sink;
use ebbway_engine::{Event, Partition, View};
use ebbway_records::Timestamp;
use ebbway_redis::LiveEntry;
use ebbway_sdo::Key;

use super::Worker;

/// Groups come and go, and nothing says when one has gone for good.
const RESULTS_LAST: Duration = Duration::from_secs(7 * 86_400);
const MAX_ROWS: usize = 1000;

struct Latest {
    start: Timestamp,
    time: Timestamp,
    /// What makes an entry the latest. A time that is ahead of the stream would keep it so.
    order: Timestamp,
    rows: Vec<ebbway_engine::ResultRow>,
}

pub struct LiveView<'a> {
    worker: &'a Worker,
    sinks: Vec<&'a Sink>,
    segment: usize,
    partition: u16,
    /// By stage and key, since the last checkpoint.
    results: HashMap<(Key, Key), Latest>,
}

impl<'a> LiveView<'a> {
    pub fn new(worker: &'a Worker, segment: usize, partition: u16) -> Self {
        let sinks = worker
            .deployment
            .file
            .manifest
            .topology
            .sinks
            .iter()
            .filter(|sink| sink.live_view.is_some())
            .collect();
        Self { worker, sinks, segment, partition, results: HashMap::new() }
    }

    fn shows(&self, stage: &str) -> bool {
        self.sinks.iter().any(|sink| sink.takes(stage))
    }

    pub fn note(&mut self, event: Event, watermark: Timestamp) {
        let Some(row) = event.row.filter(|_| event.kind == "row" && self.shows(&event.stage)) else { return };
        let order = if row.ends_window { event.time } else { event.time.min(watermark) };
        let new = || Latest { start: row.start, time: event.time, order, rows: Vec::new() };
        let latest = self.results.entry((event.stage, event.key)).or_insert_with(new);
        if order >= latest.order && (event.time, row.start) != (latest.time, latest.start) {
            *latest = new();
        }
        if event.time == latest.time && latest.rows.len() < MAX_ROWS {
            latest.rows.push(row);
        }
    }

    pub async fn update(&mut self, partition: &mut Partition) -> Result<()> {
        if self.sinks.is_empty() {
            return Ok(());
        }
        let (views, results) = (partition.changed_views()?, std::mem::take(&mut self.results));
        if views.is_empty() && results.is_empty() {
            return Ok(());
        }
        partition.verify_lease().await?;
        let results =
            results.into_iter().map(|((stage, key), latest)| self.result_entry(&stage, &key, &latest));
        self.worker.redis.show(results.collect::<Result<_>>()?).await?;

        let (topology, mut entries) = (&self.worker.deployment.file.manifest.topology, Vec::new());
        for (key, view) in views {
            if view.is_none() && self.segment < topology.sources.len() && !key.is_empty() {
                let queries =
                    topology.stages.iter().filter(|stage| stage.query.is_some() && self.shows(&stage.name));
                entries.extend(queries.map(|stage| LiveEntry {
                    name: self.worker.deployment.live_name(&stage.name, &key),
                    contents: None,
                    lasts: None,
                }));
            }
            entries.push(self.state_entry(&ebbway_engine::flow::label(&key), view));
        }
        Ok(self.worker.redis.show(entries).await?)
    }

    fn result_entry(
        &self,
        stage: &str,
        key: &str,
        Latest { start, time, order, rows }: &Latest,
    ) -> Result<LiveEntry> {
        let is_shared = key.is_empty() && self.worker.plan.segments[self.segment].0.partitions > 1;
        let field = if is_shared { format!("rows:{}", self.partition) } else { "rows".into() };
        let fields = vec![
            ("time".into(), time.to_string()),
            ("start".into(), start.to_string()),
            (field, serde_json::to_string(rows)?),
        ];
        Ok(LiveEntry {
            name: self.worker.deployment.live_name(stage, key),
            contents: Some((order.0, fields)),
            lasts: Some(RESULTS_LAST),
        })
    }

    fn state_entry(&self, key: &str, view: Option<View>) -> LiveEntry {
        let contents = view.map(|View { time, fix, stages }| {
            let place = fix.into_iter().flat_map(|fix| {
                [("lat", Some(fix.point.lat)), ("lon", Some(fix.point.lon)), ("speed", fix.speed_kmh)]
            });
            let place = place.filter_map(|(name, number)| Some((name.into(), number?.to_string())));
            let shown = stages
                .into_iter()
                .filter(|(stage, _)| self.shows(stage))
                .map(|(stage, state)| (format!("stage:{stage}"), state.to_string()));
            (time.0, [("time".into(), time.to_string())].into_iter().chain(place).chain(shown).collect())
        });
        LiveEntry {
            name: self.worker.deployment.live_name(&self.worker.plan.segments[self.segment].0.name, key),
            contents,
            lasts: None,
        }
    }
}
