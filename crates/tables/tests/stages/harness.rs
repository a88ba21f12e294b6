use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use ebbway_crds::{Problem, SdoPolicySpec, StreamTopologySpec};
use ebbway_engine::{Doubt, EventWriter, Feed, Letter, Output, Partition, Stamps, StreamClock};
use ebbway_records::{Batch, Decoder, Layout, Schema, Timestamp};
use ebbway_sdo::{Limits, MemoryStore};
use ebbway_tables::{Customs, Knowledge, Plan, SourceFacts, Surroundings};
use futures::executor::block_on;
use serde_json::{Value, json};

pub const START_S: i64 = 1_760_000_400;

/// How a run is upset. None of it may change a result.
#[derive(Clone, Copy, Debug)]
pub struct Upset {
    pub rows_per_batch: usize,
    /// After each batch, all partitions take a checkpoint and are opened anew.
    pub restores: bool,
    /// Every object leaves memory after every record.
    pub evicts: bool,
}

pub const UPSETS: [Upset; 3] = [
    Upset { rows_per_batch: 1000, restores: false, evicts: false },
    Upset { rows_per_batch: 7, restores: true, evicts: false },
    Upset { rows_per_batch: 3, restores: false, evicts: true },
];

#[derive(Clone)]
pub enum Step {
    /// A source's number, and a line of it.
    Row(usize, String),
    /// The input has been quiet until this second.
    Tick(i64),
    /// The run is stopped, and goes on with these stages.
    Edit(Value),
}

/// Each source is CSV with a `time` in seconds, and is keyed by its `id` if it has one.
#[derive(Clone)]
pub struct Case {
    pub spec: Value,
    pub steps: Vec<Step>,
    pub is_sorted: bool,
    /// Whether time runs on after the last step.
    pub closes: bool,
    pub retention: Option<&'static str>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// By stage, in the order of each key.
    pub events: BTreeMap<String, Vec<Value>>,
    pub late: usize,
    pub late_records: u64,
    /// The keys and annexes that are stored at the end.
    pub stored: usize,
}

pub fn seconds(time: &Value) -> f64 {
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    (time.as_microsecond() - START_S * 1_000_000) as f64 / 1e6
}

pub fn query(name: &str, sql: &str, window: Value) -> Value {
    json!({"name": name, "query": {"sql": sql, "window": window}})
}

impl Case {
    /// Each source is its name and its header.
    pub fn new(sources: &[(&str, &str)], stages: Value) -> Self {
        let source = |(name, header): &(&str, &str)| {
            let columns: Vec<_> = header.split(',').collect();
            json!({"name": name, "format": "csv", "columns": columns, "key": columns.contains(&"id").then_some("id"), "time": {"field": "time"}})
        };
        let spec =
            json!({"partitions": 3, "sources": Vec::from_iter(sources.iter().map(source)), "stages": stages});
        Self { spec, steps: Vec::new(), is_sorted: true, closes: true, retention: None }
    }

    /// A row of the first source, whose first column must be the time.
    pub fn row(&mut self, second: impl Into<f64>, rest: &str) -> &mut Self {
        self.row_of(0, second, rest)
    }

    pub fn row_of(&mut self, source: usize, second: impl Into<f64>, rest: &str) -> &mut Self {
        self.steps.push(Step::Row(source, format!("{},{rest}", START_S as f64 + second.into())));
        self
    }

    pub fn plan(&self) -> Result<(StreamTopologySpec, Plan), Problem> {
        let topology: StreamTopologySpec = serde_json::from_value(self.spec.clone()).unwrap();
        topology.problems().into_iter().next().map_or(Ok(()), Err)?;
        let facts = |source: &ebbway_crds::Source| {
            SourceFacts::declared(
                source,
                Knowledge::Open,
                if source.key.is_some() { topology.partitions } else { 1 },
            )
        };
        let surroundings = Surroundings { customs: &Customs::default(), runs_to_an_end: false };
        let plan = Plan::new(&topology, &Vec::from_iter(topology.sources.iter().map(facts)), surroundings)?;
        Ok((topology, plan))
    }

    /// Runs it in each way, and checks that they agree.
    pub fn run(&self) -> Outcome {
        let [calm, others @ ..] = UPSETS.map(|upset| block_on(Run::new(self.clone(), upset).finish()));
        for (other, upset) in others.iter().zip(&UPSETS[1..]) {
            for (stage, events) in &calm.events {
                let odd = events.iter().zip(&other.events[stage]).find(|(calm, other)| calm != other);
                assert!(odd.is_none(), "{upset:?} changes {odd:?} of {}", self.spec["stages"]);
            }
            assert!(*other == calm, "{upset:?} changes the outcome of {}", self.spec["stages"]);
        }
        let mut ids = HashSet::new();
        assert!(
            calm.events.values().flatten().all(|event| ids.insert(event["id"].to_string())),
            "ids repeat in {}",
            self.spec["stages"]
        );
        calm
    }
}

impl Outcome {
    pub fn of(&self, stage: &str) -> &[Value] {
        self.events.get(stage).map_or(&[], Vec::as_slice)
    }

    /// Each event as its time, its key, and its row or its type with these fields; in order of time.
    pub fn timeline(&self, stage: &str, fields: &[&str]) -> Vec<String> {
        let mut events = self.of(stage).to_vec();
        events.sort_by(|a, b| seconds(&a["time"]).total_cmp(&seconds(&b["time"])));
        let describe = |event: &Value| {
            let kind = Some(&event["type"]).filter(|kind| *kind != "row");
            let fields = fields.iter().filter_map(|&field| event.get(field).or(event["row"].get(field)));
            let parts = event
                .get("key")
                .into_iter()
                .chain(kind)
                .chain(fields)
                .map(|part| part.to_string().replace('"', ""));
            [seconds(&event["time"]).to_string()].into_iter().chain(parts).collect::<Vec<_>>().join(" ")
        };
        events.iter().map(describe).collect()
    }
}

struct Run {
    case: Case,
    upset: Upset,
    store: Arc<MemoryStore>,
    clock: StreamClock,
    doubt: Doubt,
    rows: i64,
    /// By segment.
    partitions: Vec<Vec<Partition>>,
    outcome: Outcome,
}

impl Run {
    fn new(case: Case, upset: Upset) -> Self {
        let (store, clock, doubt, partitions, outcome) = Default::default();
        Self { case, upset, store, clock, doubt, rows: 0, partitions, outcome }
    }

    async fn finish(mut self) -> Outcome {
        let (steps, (mut topology, mut plan)) =
            (std::mem::take(&mut self.case.steps), self.case.plan().unwrap());
        self.restore(&topology, &plan).await;
        let are_rows = |a: &Step, b: &Step| matches!((a, b), (Step::Row(..), Step::Row(..)));
        for steps in steps
            .chunk_by(are_rows)
            .flat_map(|steps| steps.chunks(self.upset.rows_per_batch))
            .collect::<Vec<_>>()
        {
            match &steps[0] {
                Step::Row(..) => self.feed(&plan, decode(&topology, &plan, steps), None).await,
                Step::Tick(second) => {
                    self.feed(&plan, Batch::default(), Some(Timestamp::from_secs(START_S + second))).await
                }
                Step::Edit(stages) => {
                    self.case.spec["stages"] = stages.clone();
                    (topology, plan) = self.case.plan().unwrap();
                }
            }
            if self.upset.restores || matches!(steps[0], Step::Edit(_)) {
                self.restore(&topology, &plan).await;
            }
        }
        if self.case.closes {
            let ended_at = self.clock.now().unwrap_or(Timestamp::MIN);
            self.each(&plan, async |_, partition, output| partition.close(ended_at, output).await.unwrap())
                .await;
        }
        self.checkpoint().await;
        for (segment, _) in &plan.segments {
            for number in 0..segment.partitions {
                use ebbway_sdo::Store;
                let lease = self.store.claim(&format!("{}/{number}", segment.name)).await.unwrap().lease;
                let (keys, _) = self.store.scan_keys(&lease, None, usize::MAX).await.unwrap();
                self.outcome.stored += keys.iter().filter(|key| *key != "\0").count();
            }
        }
        // The order of different keys' events is the caller's business.
        let place = |event: &Value| (event["key"].to_string(), event["partition"].as_u64());
        self.outcome.events.values_mut().for_each(|events| events.sort_by_cached_key(place));
        self.outcome
    }

    async fn checkpoint(&mut self) {
        for mut partition in self.partitions.drain(..).flatten() {
            partition.checkpoint(b"").await.unwrap();
            self.outcome.late_records += partition.accounts().late;
        }
    }

    async fn restore(&mut self, topology: &StreamTopologySpec, plan: &Plan) {
        self.checkpoint().await;
        let policy = SdoPolicySpec {
            retention: self.case.retention.map(|text| text.parse().unwrap()),
            ..SdoPolicySpec::default()
        };
        let limits = Limits { max_objects: if self.upset.evicts { 0 } else { usize::MAX }, ..Limits::NONE };
        for (index, (segment, _)) in plan.segments.iter().enumerate() {
            let (pipeline, mut partitions) = (Arc::new(plan.pipeline(index, topology, &policy)), Vec::new());
            for number in 0..segment.partitions {
                let (shard, place) = (format!("{}/{number}", segment.name), (number, segment.partitions));
                partitions.push(
                    Partition::open(self.store.clone(), &shard, place, pipeline.clone(), limits.clone())
                        .await
                        .unwrap()
                        .0,
                );
            }
            self.partitions.push(partitions);
        }
        self.each(plan, async |_, partition, output| partition.reconfigure(output).await.unwrap()).await;
    }

    async fn feed(&mut self, plan: &Plan, batch: Batch, tick: Option<Timestamp>) {
        let stamps = match tick {
            Some(time) => Stamps::tick((&mut self.clock, &mut self.doubt), time, true),
            None => {
                Stamps::of(&batch.rows, (&mut self.clock, &mut self.doubt), self.case.is_sorted, |_, _| {})
            }
        };
        let (inputs, first_rank) = (
            Vec::from_iter(plan.segments.iter().map(|(segment, _)| segment.name.to_string())),
            Some(self.rows),
        );
        self.rows += batch.rows.len() as i64;
        let work = async |(index, number): (usize, u16), partition: &mut Partition, output: &mut Output| {
            let (segment, flow) = &plan.segments[index];
            if !flow.upstreams.is_empty() {
                return partition.read_mail(output).await.unwrap();
            }
            let is_ours = |row: &ebbway_records::Row| {
                usize::from(row.input) == index && row.hash.partition(segment.partitions) == number
            };
            let rows = Vec::from_iter(
                (0..).zip(&batch.rows).filter(|(_, row)| is_ours(row)).map(|(index, _)| index),
            );
            partition
                .process(
                    &Feed {
                        batch: &batch,
                        stamps: &stamps,
                        inputs: &inputs,
                        rows: &rows,
                        first: 0,
                        first_rank,
                    },
                    output,
                )
                .await
                .unwrap()
        };
        self.each(plan, work).await;
    }

    /// Lets each partition work until it is done, upstream ones first, and delivers its letters as a log would.
    async fn each(
        &mut self,
        plan: &Plan,
        work: impl AsyncFn((usize, u16), &mut Partition, &mut Output) -> bool,
    ) {
        for (index, (segment, flow)) in plan.segments.iter().enumerate() {
            for number in 0..segment.partitions {
                let (partition, mut output) =
                    (&mut self.partitions[index][usize::from(number)], Output::default());
                let mut letters = Vec::new();
                while work((index, number), partition, &mut output).await {
                    self.outcome.take(&mut output, number);
                    letters.extend(partition.take_letters(true));
                }
                self.outcome.take(&mut output, number);
                letters.extend(partition.take_letters(true));
                for letter in letters {
                    let target = plan
                        .segments
                        .iter()
                        .position(|(segment, _)| *segment == flow.targets[letter.to.0])
                        .unwrap();
                    let sent: Letter = postcard::from_bytes(&postcard::to_stdvec(&letter).unwrap()).unwrap();
                    assert!(self.partitions[target][usize::from(letter.to.1)].receive(sent));
                }
            }
        }
    }
}

impl Outcome {
    fn take(&mut self, output: &mut Output, partition: u16) {
        let Output { events, late, .. } = std::mem::take(output);
        self.late += late.len();
        for event in events {
            let mut line = Vec::new();
            EventWriter::default().write(&event.item, &mut line);
            let mut json: Value = serde_json::from_slice(&line).unwrap();
            json["partition"] = partition.into();
            self.events.entry(event.item.stage.into()).or_default().push(json);
        }
    }
}

fn decode(topology: &StreamTopologySpec, plan: &Plan, steps: &[Step]) -> Batch {
    let decoder = |(index, source): (usize, &ebbway_crds::Source)| {
        let mut schema = Schema::new(source, &[]).unwrap();
        plan.prepare(index, &mut schema);
        let (layout, _) =
            Layout::detect(&schema, source.columns.as_ref().unwrap().join(",").as_bytes(), true)
                .unwrap()
                .unwrap();
        Decoder::new(schema, layout, index as u16, "test".into())
    };
    let (mut decoders, mut batch) =
        (Vec::from_iter(topology.sources.iter().enumerate().map(decoder)), Batch::default());
    for step in steps {
        let Step::Row(source, line) = step else { continue };
        let mut one = decoders[*source].decode(Batch::of_text(line.as_bytes()), 1);
        one.inline_rejected(*source as u16, &mut None);
        batch.push_from(&one, &one.rows[0]);
    }
    batch
}
