//! Decides in which segment each step of each stage runs, and wires them.
//!
//! A step stays with its input wherever that has the rows which the step needs together. Otherwise the stage
//! gets a segment of its own, named for the stage and for how it is partitioned.

mod keyed;
mod query;
mod stream;

use std::{sync::Arc, time::Duration};

use ebbway_crds::{Format, LATE, Problem, SdoPolicySpec, Source, Stage, StreamTopologySpec};
use ebbway_engine::{
    Pipeline, SILENCE,
    flow::{Flow, Link, Scope, Segment},
};
use ebbway_records::{Schema, find_column};
use ebbway_sql::{Affinity, Column, Knowledge, Table};

use self::stream::{Keying, Kind, Stream, Timing, event_table};
use crate::{Customs, forward::Forward};

/// How long a window waits for a source's rows by default.
const SOURCE_DISORDER: Duration = Duration::from_secs(5);
const FOR_ALL: &str = ".all";
const FOR_EVER: Duration = Duration::from_secs(100 * 366 * 86_400);

/// What only the place where a topology runs can say of a source.
#[derive(Clone)]
pub struct SourceFacts {
    pub columns: Vec<String>,
    pub knowledge: Knowledge,
    pub partitions: u16,
}

impl SourceFacts {
    /// What the spec alone says. `otherwise` is for a source that does not list its columns.
    pub fn declared(source: &Source, otherwise: Knowledge, partitions: u16) -> Self {
        let columns = source.columns.clone().unwrap_or_default();
        Self {
            knowledge: if columns.is_empty() { otherwise } else { Knowledge::Complete },
            columns,
            partitions,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub customs: &'a Customs,
    /// The input will end, and all windows with it. They then wait for events that are dated back, however far.
    pub runs_to_an_end: bool,
}

pub struct Plan {
    /// One for each source, in their order, and then the others, each after those that send to it.
    pub segments: Vec<(Segment, Arc<Flow>)>,
    /// For each source that is read, a bit for each source that shares a window with it, itself included.
    pub peers: Vec<u64>,
    /// How long after a source's last record a row stage may still have something to emit.
    pub trailing: Duration,
    /// The stages whose keys are of sensors or groups, though they may look like those of vehicles.
    pub not_of_vehicles: Vec<String>,
}

impl Plan {
    pub fn new(
        topology: &StreamTopologySpec,
        sources: &[SourceFacts],
        surroundings: Surroundings,
    ) -> Result<Self, Problem> {
        let mut planner = Planner {
            topology,
            surroundings,
            segments: Vec::new(),
            streams: Vec::new(),
            under_way: Vec::new(),
        };
        topology.sources.iter().zip(sources).for_each(|(source, facts)| planner.add_source(source, facts));
        for index in 0..topology.stages.len() {
            planner.stage(index)?;
        }
        let mut peers = vec![0u64; sources.len()];
        for stream in
            planner.streams.iter().filter(|stream| !matches!(stream.kind, Kind::Records | Kind::Rejected))
        {
            let all = (0..peers.len())
                .filter(|source| stream.sources >> source & 1 == 1)
                .fold(stream.sources, |all, source| all | peers[source]);
            peers
                .iter_mut()
                .enumerate()
                .filter(|(source, _)| all >> source & 1 == 1)
                .for_each(|(_, peers)| *peers = all);
        }
        let trailing = planner
            .streams
            .iter()
            .filter(|stream| planner.reads_rows(&stream.name))
            .map(|stream| stream.timing.trailing)
            .max();
        let segments =
            planner.segments.into_iter().map(|(segment, flow)| (segment, Arc::new(flow))).collect();
        let not_of_vehicles = planner
            .streams
            .into_iter()
            .filter(|stream| !stream.has_vehicle_keys)
            .map(|stream| stream.name)
            .collect();
        Ok(Self { segments, peers, trailing: trailing.unwrap_or_default(), not_of_vehicles })
    }

    /// Looks for the mistakes that show before any input does.
    pub fn check(topology: &StreamTopologySpec, customs: &Customs) -> Result<Self, Problem> {
        let facts: Vec<_> = topology
            .sources
            .iter()
            .map(|source| SourceFacts::declared(source, Knowledge::Pending, 1))
            .collect();
        Self::new(topology, &facts, Surroundings { customs, runs_to_an_end: false })
    }

    /// That of a segment, but for a source's stages of fixes.
    pub fn pipeline(
        &self,
        segment: usize,
        topology: &StreamTopologySpec,
        policy: &SdoPolicySpec,
    ) -> Pipeline {
        let (mut pipeline, source, (Segment { name, .. }, flow)) =
            (Pipeline::default(), topology.sources.get(segment), &self.segments[segment]);
        let position = source.and_then(|source| source.position.as_ref());
        pipeline.flow = flow.clone();
        pipeline.tracks_vehicles = source.is_some_and(|source| source.position.is_some());
        pipeline.max_speed_kmh =
            position.filter(|position| position.clean).map(|position| position.max_speed);
        // A key must outlast its windows, or it could return to one that has been evaluated.
        let least = if flow.is_empty() { Duration::ZERO } else { self.trailing };
        let has_keys = source.map_or(!name.ends_with(FOR_ALL), |source| source.key.is_some());
        pipeline.retention = policy.retention.filter(|_| has_keys).map(|retention| retention.0.max(least));
        pipeline
    }

    /// Has a source's schema give the rows what the stages read of them.
    pub fn prepare(&self, segment: usize, schema: &mut Schema) {
        let flow = &self.segments[segment].1;
        schema.want(&flow.columns);
        schema.inlines_rejected = flow.reads_rejected();
    }

    pub fn reads(&self, source: usize) -> bool {
        self.peers[source] != 0
    }
}

struct Planner<'a> {
    topology: &'a StreamTopologySpec,
    surroundings: Surroundings<'a>,
    segments: Vec<(Segment, Flow)>,
    streams: Vec<Stream>,
    /// The stages that are waiting for their inputs to be planned.
    under_way: Vec<usize>,
}

/// Why a name gives no table.
enum Lookup {
    Unknown(Vec<String>),
    Circular,
    Failed(Problem),
}

impl Planner<'_> {
    fn add_source(&mut self, source: &Source, facts: &SourceFacts) {
        let segment = self.add_segment(source.name.clone(), facts.partitions);
        let affinity = if source.format.is_json() { Affinity::Quoted } else { Affinity::Untyped };
        let mut table = Table {
            columns: facts.columns.iter().map(Column::new).collect(),
            knowledge: facts.knowledge,
            affinity,
        };
        for field in source
            .fields()
            .map(|(_, field)| field)
            .chain(source.text_columns.iter().map(String::as_str))
            .filter(|_| facts.knowledge != Knowledge::Complete)
        {
            table.columns.extend(table.find(field).is_none().then(|| Column::new(field)));
        }
        let key = source.key.as_ref().and_then(|key| Some(table.find(key)?.name.clone()));
        for column in &mut table.columns {
            let is_text = Some(&column.name) == key.as_ref()
                || find_column(&source.text_columns, &column.name).is_some();
            column.affinity = if is_text { Affinity::Text } else { affinity };
        }
        let is_keyed = source.key.is_some() || source.format == Format::Jt808;
        let records = Stream {
            name: source.name.clone(),
            table,
            kind: Kind::Records,
            segment,
            keying: if is_keyed { Keying::by(vec![key.unwrap_or_default()]) } else { Keying::default() },
            timing: Timing { disorder: SOURCE_DISORDER, ..Timing::default() },
            sources: 1 << segment,
            has_vehicle_keys: source.position.is_some()
                || self.topology.sources.iter().all(|other| other.position.is_none()),
        };
        let mut table = event_table(&["fault", "reason", "input", "line", "text"], Knowledge::Complete);
        table.columns.drain(..2);
        let (name, keying, timing) =
            (format!("{}.rejected", source.name), Keying::default(), Timing::default());
        self.streams.extend([
            Stream { name, table, kind: Kind::Rejected, keying, timing, ..records.clone() },
            records,
        ]);
    }

    fn add_segment(&mut self, name: String, partitions: u16) -> usize {
        let mut flow = Flow::default();
        flow.name = name.as_str().into();
        self.segments.push((Segment { name: name.into(), partitions }, flow));
        self.segments.len() - 1
    }

    /// A segment of one partition, for what needs all the rows together.
    fn segment_for_all(&mut self, stage: &str) -> usize {
        self.add_segment(format!("{stage}{FOR_ALL}"), 1)
    }

    fn segment_by_key(&mut self, stage: &str, role: &str) -> usize {
        self.add_segment(format!("{stage}.{role}"), self.topology.partitions)
    }

    fn flow(&mut self, segment: usize) -> &mut Flow {
        &mut self.segments[segment].1
    }

    fn reads_rows(&self, name: &str) -> bool {
        self.topology.stages.iter().any(|stage| stage.name == name && stage.reads_rows())
    }

    fn table(&mut self, name: &str) -> Result<Stream, Lookup> {
        let stages = &self.topology.stages;
        if let Some(index) = stages.iter().position(|stage| stage.name.eq_ignore_ascii_case(name)) {
            if self.under_way.contains(&index) {
                return Err(Lookup::Circular);
            }
            self.stage(index).map_err(Lookup::Failed)?;
        }
        self.streams.iter().find(|stream| stream.name.eq_ignore_ascii_case(name)).cloned().ok_or_else(|| {
            let sources = self
                .topology
                .sources
                .iter()
                .flat_map(|source| [source.name.clone(), format!("{}.rejected", source.name)]);
            Lookup::Unknown(sources.chain(stages.iter().map(|stage| stage.name.clone())).collect())
        })
    }

    fn stage(&mut self, index: usize) -> Result<(), Problem> {
        let (stage, path) = (&self.topology.stages[index], format!("spec.stages[{index}]"));
        if self.streams.iter().any(|stream| stream.name == stage.name) {
            return Ok(());
        }
        self.under_way.push(index);
        let stream = match (&stage.query, &stage.input) {
            (Some(query), _) => self.query(&stage.name, query, &format!("{path}.query"))?,
            (None, input) => {
                let name = input.as_deref().unwrap_or_default();
                let input =
                    self.table(name).map_err(|lookup| lookup.problem(&format!("{path}.input"), name))?;
                if stage.reads_rows() {
                    self.keyed_stage(stage, input, &path)?
                } else {
                    self.vehicle_stage(stage, input)
                }
            }
        };
        self.under_way.pop();
        self.streams.push(stream);
        Ok(())
    }

    /// It is run with the source's fixes, so only its events are of interest here.
    fn vehicle_stage(&self, stage: &Stage, input: Stream) -> Stream {
        let dated_back = match stage {
            Stage { geofence: Some(geofence), .. } if geofence.dwell.0.is_zero() && !geofence.crossings => {
                Duration::ZERO
            }
            Stage { geofence: Some(geofence), .. } => geofence.dwell.0 + SILENCE,
            Stage { overspeed: Some(overspeed), .. } => overspeed.min_duration.0 + SILENCE,
            Stage { route: Some(route), .. } => route.min_duration.0 + SILENCE,
            Stage { trips: Some(trips), .. } => trips.idling.unwrap_or_default().0 + 2 * SILENCE,
            Stage { fatigue: Some(fatigue), .. } => fatigue.rest.0 + SILENCE,
            _ => Duration::ZERO,
        };
        let fields = stage.vehicle_events().map_or(&[][..], |(_, fields)| fields);
        self.events(stage, event_table(fields, Knowledge::Complete), dated_back, input)
    }

    fn events(&self, stage: &Stage, table: Table, dated_back: Duration, input: Stream) -> Stream {
        let key = || (input.keying.spread == stream::Spread::ByKey).then(|| vec!["key".to_owned()]);
        let disorder =
            if self.surroundings.runs_to_an_end { FOR_EVER } else { input.timing.disorder + dated_back };
        let timing = Timing { disorder, trailing: input.timing.trailing + dated_back, ..input.timing };
        Stream {
            name: stage.name.clone(),
            table,
            kind: Kind::Events,
            keying: Keying { object: key(), subject: key(), ..input.keying },
            timing,
            ..input
        }
    }

    fn link(&self, stage: &str, (node, side): (usize, usize), columns: &[String]) -> Link {
        let is_taken = self.topology.sinks.iter().any(|sink| sink.takes(&format!("{stage}{LATE}")));
        Link { node, side, late_columns: is_taken.then(|| columns.into()) }
    }

    /// Gives `input`'s rows to a node of the same segment.
    fn read(&mut self, stage: &str, input: &Stream, node: (usize, usize), columns: &[String]) {
        let link = self.link(stage, node, columns);
        input.connect(self.flow(input.segment), link, columns);
    }

    /// Gives them to a node of another segment.
    fn read_from_afar(
        &mut self,
        stage: &str,
        input: &Stream,
        forward: Forward,
        (segment, node): (usize, (usize, usize)),
        columns: &[String],
    ) {
        let sender = self.flow(input.segment).add(stage, "", Scope::Partition, forward);
        self.read(stage, input, (sender, 0), columns);
        self.route((input.segment, sender), segment, self.link(stage, node, columns), columns);
    }

    fn route(&mut self, (from, sender): (usize, usize), to: usize, link: Link, columns: &[String]) {
        let (upstream, target) = (self.segments[from].0.clone(), self.segments[to].0.clone());
        let port = self.flow(to).listen(upstream, link, columns);
        self.flow(from).route(sender, target, port);
    }
}

impl Lookup {
    fn problem(self, path: &str, name: &str) -> Problem {
        match self {
            Self::Unknown(known) => Problem::new(path, format!("no source or stage `{name}`"))
                .suggest(name, known.iter().map(String::as_str)),
            Self::Circular => Problem::new(
                path,
                format!("`{name}` needs this stage's output, so the two would wait for each other"),
            ),
            Self::Failed(problem) => problem,
        }
    }
}
