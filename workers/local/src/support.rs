//! What a valid topology may have, and still not run.

use ebbway_crds::{Format, Problem, Source, StreamTopologySpec};
use ebbway_tables::{Customs, Knowledge, Plan, SourceFacts, Surroundings};

/// What the resource's schema allows and `ebbway` cannot run.
pub fn unsupported(topology: &StreamTopologySpec) -> Vec<Problem> {
    let undated = topology.sources.iter().enumerate().filter(|(_, source)| source.time.is_none());
    let message = "has no `time`, so only `ebbway-edge` can read it, from its connector";
    undated.map(|(index, _)| Problem::new(format!("spec.sources[{index}]"), message)).collect()
}

/// The sources that some stage reads, each with its index.
pub fn used_sources<'a>(
    topology: &'a StreamTopologySpec,
    outline: &'a Plan,
) -> impl Iterator<Item = (usize, &'a Source)> {
    topology.sources.iter().enumerate().filter(|(index, _)| outline.reads(*index))
}

/// A topic has no header, so only the spec can say which columns there are.
pub fn plan_for_workers(
    topology: &StreamTopologySpec,
    customs: &Customs,
    partitions: impl Fn(usize) -> u16,
) -> Result<Plan, Problem> {
    let facts = |(index, source)| SourceFacts::declared(source, Knowledge::Open, partitions(index));
    let sources = Vec::from_iter(topology.sources.iter().enumerate().map(facts));
    Plan::new(topology, &sources, Surroundings { customs, runs_to_an_end: false })
}

/// What keeps workers from running a topology.
pub fn problems_for_workers(topology: &StreamTopologySpec, outline: &Plan) -> Vec<Problem> {
    let of_sources = used_sources(topology, outline).filter_map(|(index, source)| {
        let message = if source.format == Format::Nmea {
            "a worker does not read nmea: send it through `ebbway-edge`"
        } else if source.kafka.is_none() {
            "a worker needs its topic, as in `kafka: {topic: fleet.positions}`"
        } else if used_sources(topology, outline)
            .any(|(other, earlier)| other < index && earlier.kafka == source.kafka)
        {
            "another source reads this topic: give both sets of stages one source"
        } else {
            return None;
        };
        Some(Problem::new(format!("spec.sources[{index}]"), message))
    });
    let headless = used_sources(topology, outline)
        .filter(|(_, source)| source.format == Format::Csv && source.columns.is_none());
    let headless = headless.map(|(index, _)| {
        Problem::new(
            format!("spec.sources[{index}]"),
            "a topic has no header, so a CSV source needs its `columns`",
        )
        .help("list them in their order, as in `columns: [id, time, lon, lat]`")
    });
    unsupported(topology)
        .into_iter()
        .chain(of_sources)
        .chain(headless)
        .chain(missing_connections(topology))
        .collect()
}

pub fn missing_connections(topology: &StreamTopologySpec) -> impl Iterator<Item = Problem> {
    let connections = topology.connections.clone().unwrap_or_default();
    let missing = |server: &str, example: &str| {
        Problem::new("spec.connections", format!("there is no connection to {server}"))
            .help(format!("add `connections: {{{example}}}`"))
    };
    let kafka = connections.kafka.is_none().then(|| missing("Kafka", "kafka: {brokers: [host:9092]}"));
    kafka
        .into_iter()
        .chain(connections.redis.is_none().then(|| missing("Redis", "redis: {url: \"redis://host:6379\"}")))
        .chain((connections.postgres.is_none() && topology.needs_postgres()).then(|| {
            missing(
                "PostgreSQL, for the history or the state",
                "postgres: {url: \"postgres://host/database\", username: ebbway}",
            )
        }))
}
