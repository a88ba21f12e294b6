//! What the work on any partition has: its state, the way out for all that it emits, and its checkpoints.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ebbway_engine::{EventWriter, Output, Partition, Pipeline};
use ebbway_history::{Entry, Parcel};
use ebbway_kafka::{Fetcher, Outgoing, Place, Publisher};
use ebbway_records::{Rejection, Timestamp};
use ebbway_sdo::versioned;
use tracing::{Instrument, info_span};

use super::{Worker, live::LiveView, metrics::Recorder, supervisor::Shift};
use crate::{parcels, service::failure::Refusal};

pub const LETTER_VERSION: u8 = 1;
pub const TICK: Duration = Duration::from_millis(500);
pub const START_AFRESH: &str = "set another `connections.prefix` to start afresh";
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(1);
const PARCEL_BYTES: usize = 256 << 10;
const WRITE_BEHIND_BYTES: usize = 1 << 20;
/// Well under any session's timeout, so a worker that has been out of touch for one checks before it emits.
const LEASE_TRUST: Duration = Duration::from_secs(2);
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(200);
/// How far a sender may run ahead of the slowest, in rows. It bounds what waits at the receivers.
const MAX_LEAD: usize = 16_384;

/// What a partition has sent to an exchange that may still be waiting there, and when it last sent a heartbeat.
pub struct Lead {
    /// Watermarks, and the rows up to each.
    steps: VecDeque<(Timestamp, usize)>,
    rows: usize,
    heartbeat_at: Instant,
    rows_since_heartbeat: usize,
}

impl Lead {
    pub fn new() -> Self {
        Self { steps: VecDeque::new(), rows: 0, heartbeat_at: Instant::now(), rows_since_heartbeat: 0 }
    }

    pub fn add(&mut self, watermark: Timestamp, rows: usize) {
        self.steps.extend((rows > 0).then_some((watermark, rows)));
        (self.rows, self.rows_since_heartbeat) = (self.rows + rows, self.rows_since_heartbeat + rows);
    }

    /// `slowest` gives the least watermark of the senders.
    pub fn is_too_long(&mut self, slowest: impl FnOnce() -> Timestamp) -> bool {
        if self.rows > MAX_LEAD {
            let slowest = slowest();
            while let Some((_, rows)) = self.steps.pop_front_if(|(watermark, _)| *watermark <= slowest) {
                self.rows -= rows;
            }
        }
        self.rows > MAX_LEAD
    }

    /// If so, the caller must send one.
    pub fn is_heartbeat_due(&mut self) -> bool {
        let is_due =
            self.heartbeat_at.elapsed() > HEARTBEAT_PERIOD || self.rows_since_heartbeat > MAX_LEAD / 4;
        if is_due {
            (self.heartbeat_at, self.rows_since_heartbeat) = (Instant::now(), 0);
        }
        is_due
    }
}

pub fn shard(worker: &Worker, segment: usize, partition: u16) -> String {
    format!("{}:{}:{partition}", worker.deployment.prefix, worker.plan.segments[segment].0.name)
}

/// For a partition that the store knows nothing of.
pub async fn require_new(worker: &Worker, fetcher: &Fetcher, place: &Place) -> Result<()> {
    ensure!(
        fetcher.committed(place).await?.is_none(),
        Refusal(format!(
            "{0} has lost this partition's state; restore {0}, or {START_AFRESH}",
            worker.store.name()
        ))
    );
    Ok(())
}

/// Claims a partition's shard. Returns the position of its last checkpoint too.
pub async fn open(
    worker: &Worker,
    fetcher: &Fetcher,
    shift: &Shift,
    segment: usize,
    pipeline: Arc<Pipeline>,
) -> Result<(Partition, Option<Vec<u8>>)> {
    let place = &shift.place;
    let (partition, stored) = Partition::open(
        worker.store.shards(),
        &shard(worker, segment, place.partition),
        (place.partition, worker.plan.segments[segment].0.partitions),
        pipeline,
        worker.limits.for_one_of(shift.readiness.owned()),
    )
    .await?;
    if stored.is_none() {
        require_new(worker, fetcher, place).await?;
    }
    for stage in partition.restarted_stages() {
        tracing::warn!("`{stage}` has changed, so its open windows are dropped");
    }
    Ok((partition, stored))
}

pub struct Stint<'a> {
    pub worker: &'a Worker,
    pub shift: &'a Shift,
    pub partition: Partition,
    pub output: Output,
    pub publisher: Publisher,
    pub recorder: Recorder,
    pub lead: Lead,
    pub is_saved: bool,
    /// The topics of the segments that it sends to.
    targets: Vec<String>,
    /// That of its segment.
    name: &'a str,
    live_view: LiveView<'a>,
    saved_at: Instant,
    verified_at: Instant,
}

impl<'a> Stint<'a> {
    pub fn new(
        worker: &'a Worker,
        shift: &'a Shift,
        segment: usize,
        partition: Partition,
        claimed_at: Instant,
    ) -> Self {
        let (flow, number) = (&worker.plan.segments[segment].1, shift.place.partition);
        Self {
            worker,
            shift,
            partition,
            output: Output {
                fixes: worker.routes.history_takes(&flow.name).then(Vec::new),
                ..Output::default()
            },
            name: &flow.name,
            publisher: worker.deployment.cluster.publisher(),
            recorder: worker.metrics.recorder(
                (&flow.name, number),
                flow.upstreams.is_empty(),
                claimed_at.elapsed(),
            ),
            lead: Lead::new(),
            is_saved: false,
            targets: flow.targets.iter().map(|target| worker.deployment.name(&target.name)).collect(),
            live_view: LiveView::new(worker, segment, number),
            saved_at: Instant::now(),
            verified_at: claimed_at,
        }
    }

    pub fn has_targets(&self) -> bool {
        !self.targets.is_empty()
    }

    /// Sends what the partition has emitted. It is durable by the next checkpoint.
    pub async fn emit(&mut self) -> Result<()> {
        let empty = Output { fixes: self.output.fixes.as_ref().map(|_| Vec::new()), ..Output::default() };
        let Output { events, rejections, late, fixes, .. } = std::mem::replace(&mut self.output, empty);
        let fixes = fixes
            .filter(|fixes| !fixes.is_empty())
            .map(|fixes| Entry::Fixes { source: self.name.into(), fixes });
        let (mut parcel, mut parcel_bytes) = (Vec::from_iter(fixes), 0);
        let letters = self.partition.take_letters(self.has_targets() && self.lead.is_heartbeat_due());
        // A worker that was frozen must not speak for a partition that has moved on without it.
        if !(events.is_empty() && letters.is_empty() && parcel.is_empty())
            && self.verified_at.elapsed() > LEASE_TRUST
        {
            let asked_at = Instant::now();
            self.partition.verify_lease().await?;
            self.verified_at = asked_at;
        }
        self.lead.add(self.partition.watermark(), letters.iter().map(|letter| letter.rows()).sum());
        for letter in letters {
            let ((target, partition), bytes) = (letter.to, &versioned::encode(LETTER_VERSION, &letter)?);
            self.publisher
                .send(Outgoing { topic: &self.targets[target], partition: Some(partition), key: None, bytes })
                .await?;
        }
        let (mut writer, mut bytes) = (EventWriter::default(), Vec::new());
        for event in events {
            bytes.clear();
            writer.write(&event.item, &mut bytes);
            self.recorder.count_event(&event.item);
            self.worker.routes.send_event(&event.item, &bytes, &mut self.publisher).await?;
            if self.worker.routes.history_takes(&event.item.stage) {
                parcel_bytes += bytes.len();
                if parcel_bytes > PARCEL_BYTES {
                    parcel_bytes = bytes.len();
                    self.send_history(&mut parcel).await?;
                }
                parcel.push(parcels::event(event.item.kind, event.item.time, &bytes));
            }
            self.live_view.note(event.item, self.partition.watermark());
        }
        self.send_history(&mut parcel).await?;
        late.into_iter().for_each(|stage| self.recorder.count_late(stage));
        self.reject(rejections.into_iter().map(|rejection| rejection.item).collect()).await
    }

    pub async fn send_history(&mut self, parcel: &mut Parcel) -> Result<()> {
        self.worker.routes.send_history(parcel, self.shift.place.partition, &mut self.publisher).await
    }

    pub async fn reject(&mut self, rejections: Vec<Rejection>) -> Result<()> {
        for rejection in rejections {
            self.recorder.count_rejection(rejection.fault);
            self.worker.routes.send_rejection(rejection, &mut self.publisher).await?;
        }
        Ok(())
    }

    pub fn needs_checkpoint(&self) -> bool {
        !self.is_saved && self.saved_at.elapsed() > CHECKPOINT_PERIOD || self.is_overfull()
    }

    fn is_overfull(&self) -> bool {
        self.partition.buffered_bytes() > WRITE_BEHIND_BYTES
    }

    /// `offset` is the next of the partition's own topic.
    pub async fn checkpoint(&mut self, position: &[u8], offset: i64) -> Result<()> {
        let (span, started) = (info_span!("checkpoint", partition = %self.shift.place), Instant::now());
        let save = async {
            self.publisher.flush().await?;
            self.live_view.update(&mut self.partition).await?;
            anyhow::Ok(self.partition.checkpoint(position).await?)
        };
        save.instrument(span).await?;
        (self.is_saved, self.saved_at, self.verified_at) = (true, Instant::now(), started);
        // Kafka's copy of the offset is for lag monitors, and shows that the store should not be empty.
        self.shift.group.commit(&self.shift.place, offset);
        self.recorder.checkpointed(&self.partition, started.elapsed());
        self.take_limits();
        Ok(())
    }

    fn take_limits(&mut self) {
        self.partition.set_limits(&self.worker.limits.for_one_of(self.shift.readiness.owned()));
    }

    pub fn record_levels(&mut self, lag: i64) {
        self.take_limits();
        self.recorder.record_levels(&self.partition, lag);
    }

    /// Goes through all stored keys, as fences or stages have changed.
    pub async fn reconfigure(&mut self, position: &[u8], offset: i64) -> Result<()> {
        self.checkpoint(position, offset).await?;
        while self.partition.reconfigure(&mut self.output).await? {
            self.emit().await?;
            self.is_saved = false;
            if self.is_overfull() {
                self.checkpoint(position, offset).await?;
            }
        }
        Ok(())
    }
}

pub fn require_held(
    offset: i64,
    held: &std::ops::Range<i64>,
    place: &Place,
    remedy: &str,
) -> Result<(), Refusal> {
    if offset < held.start {
        Err(Refusal(format!(
            "offsets {offset} to {} of {place} expired before they were read; {remedy}",
            held.start - 1
        )))
    } else if offset > held.end {
        Err(Refusal(format!(
            "{place} ends at offset {}, before the checkpoint's {offset}, as if made anew; {START_AFRESH}",
            held.end
        )))
    } else {
        Ok(())
    }
}
