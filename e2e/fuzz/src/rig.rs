//! Stages on one source, with one partition for each segment, in memory.

use std::{ops::Range, sync::Arc};

use ebbway_crds::{SdoPolicySpec, Source, StreamTopologySpec};
use ebbway_engine::{Error, EventWriter, Feed, Output, Partition, Stamps};
use ebbway_fleet::{Library, Registry};
use ebbway_records::{Message, MessageDecoder, Schema, Timestamp};
use ebbway_sdo::{Limits, MemoryStore};
use ebbway_tables::{Customs, Plan};
use futures::executor::block_on;
use serde_json::{Value, json};

const START_S: i64 = 1_760_000_400;

pub fn source() -> Source {
    let position = json!({"lat": "lat", "lon": "lon", "speed": "speed"});
    let columns = ["id", "time", "lat", "lon", "speed", "kind"];
    serde_json::from_value(json!({"name": "cars", "format": "csv", "columns": columns, "key": "id", "time": {"field": "time"}, "position": position})).unwrap()
}

pub struct Rig {
    plan: Plan,
    pub partitions: Vec<Partition>,
}

impl Rig {
    /// `None` if the stages or the stored state are refused. A segment's shard is its number.
    pub fn open(stages: Value, store: Arc<MemoryStore>) -> Option<Self> {
        let topology: StreamTopologySpec =
            serde_json::from_value(json!({"partitions": 1, "sources": [source()], "stages": stages}))
                .unwrap();
        let (plan, policy) = (
            Plan::check(&topology, &Customs::default()).ok().filter(|_| topology.problems().is_empty())?,
            SdoPolicySpec::default(),
        );
        let mut registry = block_on(Registry::new(Arc::new(MemoryStore::default()))).unwrap();
        let fence = br#"{"type": "Polygon", "coordinates": [[[121, 31], [122, 31], [122, 32], [121, 32]]]}"#;
        ebbway_geo::geojson::read(&fence[..], "depot", |feature| block_on(registry.add(feature)).is_ok())
            .unwrap();
        let catalogue =
            block_on(registry.catalogue((&Library::new(store.clone(), "edits"), &Default::default()), 0))
                .unwrap();
        let open = |segment: usize| {
            let mut pipeline = plan.pipeline(segment, &topology, &policy);
            topology.sources.get(segment).inspect(|source| {
                ebbway_fleet::add_stages(&mut pipeline, &topology, &policy, source, &catalogue)
            });
            Some(
                block_on(Partition::open(
                    store.clone(),
                    &segment.to_string(),
                    (0, 1),
                    pipeline.into(),
                    Limits::NONE,
                ))
                .ok()?
                .0,
            )
        };
        let partitions = (0..plan.segments.len()).map(open).collect::<Option<_>>()?;
        Some(Self { plan, partitions })
    }

    /// Two vehicles take turns, every 15 s.
    pub fn feed(&mut self, steps: Range<i64>) {
        let row = |step: i64| {
            let (id, kind) = (["a", "b"][step as usize % 2], ["a", "7", "", "é%"][step as usize / 2 % 4]);
            format!(
                "{id},{},31.2,{},{},{kind}",
                START_S + 15 * step,
                121.4 + step as f64 * 0.002,
                step * 37 % 110
            )
        };
        let (rows, mut schema, inputs) =
            (Vec::from_iter(steps.map(row)), Schema::new(&source(), &[]).unwrap(), &[String::new()]);
        self.plan.prepare(0, &mut schema);
        let messages =
            rows.iter().map(|row| Message { bytes: row.as_bytes(), origin: (0, 0), arrived: Timestamp::MAX });
        let batch = &MessageDecoder::new(schema).unwrap().decode(messages, inputs);
        let stamps =
            &Stamps::of(&batch.rows, (&mut Default::default(), &mut Default::default()), true, |_, _| {});
        let feed = Feed {
            batch,
            stamps,
            inputs,
            rows: &Vec::from_iter(0..batch.rows.len() as u32),
            first: 0,
            first_rank: None,
        };
        self.each(async |segment, partition, output| {
            if segment == 0 {
                partition.process(&feed, output).await
            } else {
                partition.read_mail(output).await
            }
        });
    }

    pub fn close(&mut self) {
        self.each(async |_, partition, output| {
            partition.close(Timestamp::from_secs(START_S + 86_400), output).await
        });
    }

    /// An error ends the work, as it would end a run.
    fn each(&mut self, work: impl AsyncFn(usize, &mut Partition, &mut Output) -> Result<bool, Error>) {
        for (segment, (_, flow)) in self.plan.segments.iter().enumerate().take(self.partitions.len()) {
            let mut has_more = true;
            while has_more {
                let mut output = Output::default();
                let Ok(is_unfinished) = block_on(work(segment, &mut self.partitions[segment], &mut output))
                else {
                    return self.partitions.clear();
                };
                has_more = is_unfinished;
                for event in output.events {
                    let mut json = Vec::new();
                    EventWriter::default().write(&event.item, &mut json);
                    serde_json::from_slice::<Value>(&json).expect("an event is JSON");
                }
                for letter in self.partitions[segment].take_letters(true) {
                    let target = self
                        .plan
                        .segments
                        .iter()
                        .position(|(other, _)| *other == flow.targets[letter.to.0])
                        .unwrap();
                    self.partitions[target].receive(letter);
                }
            }
        }
    }
}
