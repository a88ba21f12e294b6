//! The worker's metrics. Counts are added at each checkpoint, so work that is replayed counts once.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use ebbway_engine::{Accounts, Event, Partition};
use ebbway_local::{
    managed::{PartitionReport, Report},
    wall_time_before,
};
use ebbway_records::Fault;
use ebbway_sdo::{Key, Stats, tuning::Usage};
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter},
};

use crate::service::lock;

const SECONDS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];
type Level = fn(&PartitionReport) -> f64;
/// Each with its name, unit and meaning.
const LEVELS: [(&str, &str, &str, Level); 4] = [
    ("ebbway.lag.records", "", "Offsets in the source's partition that have not been read", |of| {
        of.lag as f64
    }),
    ("ebbway.sdo.resident.keys", "", "Keys whose state is in memory", |of| of.resident_keys as f64),
    ("ebbway.sdo.resident", "By", "State and own fences in memory", |of| of.resident_bytes as f64),
    ("ebbway.sdo.expiry", "s", "The expiry window", |of| of.expiry_us as f64 / 1e6),
];

/// By segment and partition, for the partitions that this worker owns, each with whether it is a source's.
type Levels = Mutex<HashMap<(String, u16), (PartitionReport, bool)>>;

pub struct Metrics {
    records: Counter<u64>,
    rejections: Counter<u64>,
    events: Counter<u64>,
    late: Counter<u64>,
    accesses: Counter<u64>,
    gaps: Counter<u64>,
    ignored_parcels: Counter<u64>,
    posts: Counter<u64>,
    stored: Counter<u64>,
    delay: Histogram<f64>,
    checkpoint: Histogram<f64>,
    takeover: Histogram<f64>,
    levels: Arc<Levels>,
    totals: Mutex<Report>,
}

impl Metrics {
    pub fn new(meter: &Meter) -> Self {
        let levels = Arc::<Levels>::default();
        for (name, unit, meaning, level) in LEVELS {
            let levels = levels.clone();
            let gauge =
                meter.f64_observable_gauge(name).with_unit(unit).with_description(meaning).with_callback(
                    move |observer| {
                        for ((source, partition), (report, _)) in lock(&levels).iter() {
                            observer.observe(
                                level(report),
                                &[
                                    KeyValue::new("source", source.clone()),
                                    KeyValue::new("partition", i64::from(*partition)),
                                ],
                            );
                        }
                    },
                );
            gauge.build();
        }
        let counter = |name, meaning| meter.u64_counter(name).with_description(meaning).build();
        let timer = |name, meaning| {
            meter
                .f64_histogram(name)
                .with_unit("s")
                .with_description(meaning)
                .with_boundaries(SECONDS.into())
                .build()
        };
        Self {
            records: counter("ebbway.records", "Records read, by what became of them"),
            rejections: counter("ebbway.rejections", "Rejected records, by fault"),
            events: counter("ebbway.events", "Events, by stage and type"),
            late: counter("ebbway.late.rows", "Rows that came too late for a stage"),
            accesses: counter("ebbway.sdo.accesses", "Accesses to state, by where it was"),
            gaps: counter(
                "ebbway.sdo.gaps",
                "Gaps between one key's records, each counted under the bound of its own bucket",
            ),
            ignored_parcels: counter(
                "ebbway.exchange.ignored_parcels",
                "Parcels that followed a loss, and that their sender must send again",
            ),
            posts: counter("ebbway.webhook.posts", "Posts to webhooks, by outcome"),
            stored: counter(
                "ebbway.sink.rows",
                "Rows that the history or the archive has been given, repeats included",
            ),
            delay: timer("ebbway.delay", "From fetching a batch's first record to the end of its processing"),
            checkpoint: timer(
                "ebbway.checkpoint.duration",
                "Taking a checkpoint, with the wait for its output",
            ),
            takeover: timer("ebbway.takeover.duration", "Taking a partition over"),
            levels,
            totals: Mutex::new(Report {
                started_at_us: wall_time_before(Duration::ZERO).0,
                ..Report::default()
            }),
        }
    }

    pub fn report(&self) -> Report {
        let partitions = lock(&self.levels)
            .values()
            .filter_map(|&(report, is_source)| is_source.then_some(report))
            .collect();
        Report { partitions, ..lock(&self.totals).clone() }
    }

    pub fn count_post(&self, sink: &str, outcome: &'static str) {
        self.posts.add(1, &[KeyValue::new("sink", sink.to_owned()), KeyValue::new("outcome", outcome)]);
    }

    pub fn count_stored(&self, sink: &str, rows: usize) {
        self.stored.add(rows as u64, &[KeyValue::new("sink", sink.to_owned())]);
    }

    pub fn recorder(
        self: &Arc<Self>,
        (source, partition): (&str, u16),
        is_source: bool,
        takeover: Duration,
    ) -> Recorder {
        let label = KeyValue::new("source", Arc::<str>::from(source));
        self.takeover.record(takeover.as_secs_f64(), std::slice::from_ref(&label));
        Recorder {
            metrics: self.clone(),
            label,
            place: (source.into(), partition),
            is_source,
            repeats: 0,
            faults: BTreeMap::new(),
            events: BTreeMap::new(),
            late: BTreeMap::new(),
            reported: Default::default(),
        }
    }
}

/// The metrics of one partition.
pub struct Recorder {
    metrics: Arc<Metrics>,
    label: KeyValue,
    place: (String, u16),
    is_source: bool,
    repeats: u64,
    faults: BTreeMap<Fault, u64>,
    events: BTreeMap<(Key, &'static str), u64>,
    late: BTreeMap<Key, u64>,
    reported: (Accounts, Stats, Usage),
}

impl Recorder {
    pub fn count_event(&mut self, event: &Event) {
        *self.events.entry((event.stage.clone(), event.kind)).or_default() += 1;
    }

    pub fn count_repeats(&mut self, count: usize) {
        self.repeats += count as u64;
    }

    pub fn count_late(&mut self, stage: Key) {
        *self.late.entry(stage).or_default() += 1;
    }

    pub fn count_rejection(&mut self, fault: Fault) {
        *self.faults.entry(fault).or_default() += 1;
    }

    pub fn count_ignored_parcel(&self) {
        self.metrics.ignored_parcels.add(1, std::slice::from_ref(&self.label));
    }

    pub fn record_delay(&self, delay: Duration) {
        self.metrics.delay.record(delay.as_secs_f64(), std::slice::from_ref(&self.label));
    }

    pub fn record_levels(&self, partition: &Partition, lag: i64) {
        let report = PartitionReport::of(partition, lag.max(0) as u64);
        lock(&self.metrics.levels).insert(self.place.clone(), (report, self.is_source));
    }

    pub fn checkpointed(&mut self, partition: &Partition, took: Duration) {
        let Self { metrics, label, .. } = self;
        let add = |counter: &Counter<u64>, name, value: String, count| {
            counter.add(count, &[label.clone(), KeyValue::new(name, value)])
        };
        metrics.checkpoint.record(took.as_secs_f64(), std::slice::from_ref(label));
        let (earlier, earlier_sdo, earlier_usage) = std::mem::replace(
            &mut self.reported,
            (partition.accounts(), partition.stats(), partition.usage().clone()),
        );
        let (records, sdo, usage) = &self.reported;
        let (usage, mut read) = (usage.since(&earlier_usage), 0);
        for (outcome, count) in [
            ("processed", records.processed - earlier.processed),
            ("duplicate", records.duplicate - earlier.duplicate + std::mem::take(&mut self.repeats)),
            ("late", records.late - earlier.late),
            ("rejected", self.faults.values().sum()),
        ] {
            add(&metrics.records, "outcome", outcome.into(), count);
            read += count;
        }
        if self.is_source {
            let mut totals = lock(&metrics.totals);
            totals.records += read;
            totals.usage.add(&usage, 1.0);
        }
        for (result, count) in [
            ("created", sdo.created - earlier_sdo.created),
            ("hit", sdo.hits - earlier_sdo.hits),
            ("miss", sdo.misses - earlier_sdo.misses),
            ("sideLoad", sdo.side_loads - earlier_sdo.side_loads),
        ] {
            add(&metrics.accesses, "result", result.into(), count);
        }
        for (bound_us, count) in usage.gaps.buckets() {
            add(&metrics.gaps, "up_to_seconds", (bound_us as f64 / 1e6).to_string(), count as u64);
        }
        for (fault, count) in std::mem::take(&mut self.faults) {
            add(&metrics.rejections, "fault", fault.name(), count);
        }
        for (stage, count) in std::mem::take(&mut self.late) {
            metrics.late.add(count, &[KeyValue::new("stage", stage.to_string())]);
        }
        for ((stage, kind), count) in std::mem::take(&mut self.events) {
            *lock(&metrics.totals).events.entry(stage.to_string()).or_default() += count;
            metrics
                .events
                .add(count, &[KeyValue::new("stage", stage.to_string()), KeyValue::new("type", kind)]);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        lock(&self.metrics.levels).remove(&self.place);
    }
}
