//! The topology, and how it is doing.

use axum::{Extension, Json};
use ebbway_local::{managed::PartitionReport, policy};
use ebbway_sdo::tuning::{Target, Usage};
use serde::Serialize;
use utoipa::ToSchema;

use super::{State, access::Role, reply::Reply};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    name: String,
    version: &'static str,
    /// That of the caller.
    role: Role,
    map_style: Option<String>,
    /// Whether a source has terminals.
    terminals: bool,
}

/// Says what the console needs to start
#[utoipa::path(get, path = "/config", operation_id = "getConfig", responses((status = OK, body = Config)))]
pub async fn config(api: State, Extension(role): Extension<Role>) -> Json<Config> {
    let (name, topology) = (api.manifest.name.clone(), &api.manifest.topology);
    let map_style = topology.api.as_ref().and_then(|api| api.map_style.clone());
    Json(Config {
        name,
        version: env!("CARGO_PKG_VERSION"),
        role,
        map_style,
        terminals: topology.terminals().is_some(),
    })
}

#[derive(Serialize, ToSchema)]
struct Source {
    name: String,
    #[schema(value_type = String)]
    format: ebbway_crds::Format,
}

#[derive(Serialize, ToSchema)]
struct Stage {
    name: String,
    kind: &'static str,
    inputs: Vec<String>,
    sql: Option<String>,
    events: u64,
}

#[derive(Serialize, ToSchema)]
struct Sink {
    name: String,
    kind: &'static str,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CurvePoint {
    window_seconds: f64,
    hit_rate: f64,
}

/// Counts are those of the workers that are running, since they started.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pipeline {
    sources: Vec<Source>,
    stages: Vec<Stage>,
    sinks: Vec<Sink>,
    workers: usize,
    records: u64,
    /// Messages that have not been read.
    lag: u64,
    resident_keys: u64,
    inactive_keys: u64,
    resident_bytes: u64,
    /// The median of the partitions' windows.
    expiry_seconds: Option<f64>,
    hit_rate: Option<f64>,
    target_hit_rate: Option<f64>,
    /// The hit rate that each window would have given.
    curve: Vec<CurvePoint>,
}

fn kind(kinds: &[(&'static str, bool)]) -> &'static str {
    kinds.iter().find(|(_, is_set)| *is_set).map_or("", |(kind, _)| kind)
}

/// Gives the stages, the lag, the state in and out of memory, and the hit-rate curve
#[utoipa::path(get, path = "/pipeline", operation_id = "getPipeline", responses((status = OK, body = Pipeline)))]
pub async fn pipeline(api: State) -> Reply<Json<Pipeline>> {
    let (reports, topology, mut usage) =
        (api.desk.reports().await?, &api.manifest.topology, Usage::default());
    reports.iter().for_each(|report| usage.add(&report.usage, 1.0));
    let partitions = || reports.iter().flat_map(|report| &report.partitions);
    let sum = |level: fn(&PartitionReport) -> u64| partitions().map(level).sum::<u64>();
    let mut expiries = Vec::from_iter(
        partitions().filter(|partition| partition.keys > 0).map(|partition| partition.expiry_us),
    );
    expiries.sort_unstable();
    let stage = |stage: &ebbway_crds::Stage| {
        let sql = stage.query.as_ref().map(|query| query.sql.clone());
        let statement = sql.as_deref().and_then(|sql| ebbway_sql::Statement::parse(sql).ok());
        let mut inputs = Vec::from_iter(
            statement
                .iter()
                .flat_map(|statement| statement.tables())
                .map(|(name, _)| name.into())
                .chain(stage.input.clone()),
        );
        inputs.sort();
        inputs.dedup();
        let events = reports.iter().filter_map(|report| report.events.get(&stage.name)).sum();
        Stage { name: stage.name.clone(), kind: kind(&stage.kinds()), inputs, sql, events }
    };
    let (accesses, mut hits) = (usage.gaps.count(), 0.0);
    let point = |(window_us, count): (i64, f64)| {
        hits += count;
        CurvePoint { window_seconds: window_us as f64 / 1e6, hit_rate: hits / accesses }
    };
    Ok(Json(Pipeline {
        sources: topology
            .sources
            .iter()
            .map(|source| Source { name: source.name.clone(), format: source.format })
            .collect(),
        stages: topology.stages.iter().map(stage).collect(),
        sinks: topology
            .sinks
            .iter()
            .map(|sink| Sink { name: sink.name.clone(), kind: kind(&sink.kinds()) })
            .collect(),
        workers: reports.len(),
        records: reports.iter().map(|report| report.records).sum(),
        lag: sum(|partition| partition.lag),
        resident_keys: sum(|partition| partition.resident_keys),
        inactive_keys: sum(|partition| partition.keys.saturating_sub(partition.resident_keys)),
        resident_bytes: sum(|partition| partition.resident_bytes),
        expiry_seconds: expiries.get(expiries.len() / 2).map(|&expiry_us| expiry_us as f64 / 1e6),
        hit_rate: usage.hit_rate(),
        target_hit_rate: policy::goal(&api.manifest.policy)
            .and_then(|goal| if let Target::HitRate(rate) = goal.target { Some(rate) } else { None }),
        curve: usage.gaps.buckets().map(point).collect(),
    }))
}
