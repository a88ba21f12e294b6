//! From a topology and what it refers to, to all that its workers need. It goes through the code of `ebbway check`.

use std::collections::BTreeMap;

use ebbway_crds::{
    API_VERSION, Api, Connections, KafkaTopic, Manifest, Problem, SdoPolicySpec, SecretRef,
    StreamTopologySpec, Terminals,
};
use ebbway_local::{fences, support};
use ebbway_tables::{Customs, Plan};
use kube::ResourceExt;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::{names::TOKENS_SECRET, resource::Topology, settings::Settings};

/// What a ConfigMap holds.
const MAX_FILE_BYTES: usize = 1 << 20;

pub type ConfigMaps = BTreeMap<String, BTreeMap<String, String>>;

pub struct Valid {
    /// With its connections and topics filled in.
    pub spec: StreamTopologySpec,
    pub policy: SdoPolicySpec,
    pub prefix: String,
    pub image: String,
    /// What the workers run. It leaves out all that can change with no restart.
    pub file: String,
    /// What a gateway runs. It leaves out the stages and the rest, so that an edit of those drops no connection.
    pub gateway_file: Option<String>,
    pub config_maps: ConfigMaps,
    pub revision: String,
    pub has_stage_workers: bool,
}

fn parse(text: &str) -> Result<Manifest, Vec<Problem>> {
    Manifest::parse(text).map_err(|mistakes| mistakes.into_iter().map(|mistake| mistake.problem).collect())
}

/// `policy` is the spec of the one that it names, if there is such a one.
pub fn validate(
    topology: &Topology,
    policy: Option<&Value>,
    config_maps: ConfigMaps,
    settings: &Settings,
) -> Result<Valid, Vec<Problem>> {
    let (name, policy) = (topology.name_any(), checked_policy(topology, policy)?);
    let mut written = json!({"apiVersion": API_VERSION, "kind": "StreamTopology", "metadata": {"name": name}, "spec": topology.spec});
    written["spec"]["sdoPolicy"] = Value::Null;
    let mut spec = parse(&written.to_string())?.topology;
    let prefix =
        fill_in(&mut spec, format!("ebbway.{}.{name}", topology.namespace().unwrap_or_default()), settings);
    let image = image(&spec, settings).map_err(|problem| vec![problem])?;

    let file = file(&name, &spec, &policy);
    let mut manifest = parse(&file)?;
    manifest.config_maps = config_maps;
    let has_stage_workers = check(&manifest)?;
    if file.len() > MAX_FILE_BYTES {
        return Err(vec![Problem::new("spec", "is larger than 1 MiB").help("keep its fences in ConfigMaps")]);
    }
    let revision = short_hash(&json!([file, manifest.config_maps, image]));
    spec.sdo_policy = topology.policy().map(String::from);
    Ok(Valid {
        gateway_file: gateway_file(&name, &spec),
        spec,
        policy,
        prefix,
        image,
        file,
        config_maps: manifest.config_maps,
        revision,
        has_stage_workers,
    })
}

pub fn short_hash(value: &Value) -> String {
    format!("{:010x}", xxh3_64(value.to_string().as_bytes()) >> 24)
}

fn checked_policy(topology: &Topology, policy: Option<&Value>) -> Result<SdoPolicySpec, Vec<Problem>> {
    let Some(name) = topology.policy() else { return Ok(SdoPolicySpec::default()) };
    let of_the_policy = |message| Problem::new("spec.sdoPolicy", message);
    let policy =
        policy.ok_or_else(|| vec![of_the_policy(format!("no SdoPolicy `{name}` in this namespace"))])?;
    SdoPolicySpec::from_json(policy.clone()).map_err(|problems| {
        problems.iter().map(|problem| of_the_policy(format!("`{name}` has a mistake: {problem}"))).collect()
    })
}

/// Supplies what a file from a laptop lacks, and returns the prefix.
fn fill_in(spec: &mut StreamTopologySpec, default_prefix: String, settings: &Settings) -> String {
    let needs_postgres = spec.needs_postgres();
    let connections = spec.connections.get_or_insert_default();
    connections.kafka = connections.kafka.take().or_else(|| settings.kafka.clone());
    connections.redis = connections.redis.take().or_else(|| settings.redis.clone());
    connections.postgres =
        connections.postgres.take().or_else(|| settings.postgres.clone().filter(|_| needs_postgres));
    let prefix = connections.prefix.get_or_insert(default_prefix).clone();
    if let Some(api) = spec.api.as_mut().filter(|api| api.admin_token.is_none() && api.read_token.is_none()) {
        [api.admin_token, api.read_token] =
            ["admin", "read"].map(|key| Some(SecretRef { name: TOKENS_SECRET.into(), key: key.into() }));
    }
    for source in &mut spec.sources {
        source.kafka.get_or_insert_with(|| KafkaTopic { topic: format!("{prefix}.{}.input", source.name) });
    }
    prefix
}

fn image(spec: &StreamTopologySpec, settings: &Settings) -> Result<String, Problem> {
    let (path, allowed) = ("spec.workers.image", settings.images.keys().map(String::as_str));
    match spec.workers.as_ref().and_then(|workers| workers.image.as_ref()) {
        Some(name) => settings.images.get(name).cloned().ok_or_else(|| {
            Problem::new(
                path,
                format!("`{name}` is not one of the names under `workers.images` in the chart's values"),
            )
            .suggest(name, allowed)
        }),
        None if has_custom_stages(spec) => {
            Err(Problem::new(path, "a `custom` stage needs an image that has it").suggest("", allowed))
        }
        None => Ok(settings.image.clone()),
    }
}

fn has_custom_stages(spec: &StreamTopologySpec) -> bool {
    spec.stages.iter().any(|stage| stage.custom.is_some())
}

fn file(name: &str, spec: &StreamTopologySpec, policy: &SdoPolicySpec) -> String {
    let lasting = SdoPolicySpec { retention: policy.retention, ..SdoPolicySpec::default() };
    let mut spec = StreamTopologySpec {
        parallelism: 1,
        stage_parallelism: None,
        workers: None,
        api: spec.api.clone().map(|Api { admin_token, read_token, map_style, .. }| Api {
            admin_token,
            read_token,
            map_style,
            ..Api::default()
        }),
        deletion_policy: Default::default(),
        ..spec.clone()
    };
    for terminals in spec.sources.iter_mut().filter_map(|source| source.terminals.as_mut()) {
        *terminals = Terminals { obd: terminals.obd.clone(), ..Terminals::default() };
    }
    Manifest::write(name, &spec, &lasting)
}

fn gateway_file(name: &str, spec: &StreamTopologySpec) -> Option<String> {
    let mut source = spec.terminals()?.1.clone();
    source.terminals.as_mut()?.gateway = None;
    let connections = spec.connections.clone().map(|connections| Connections {
        redis: None,
        postgres: None,
        state: None,
        ..connections
    });
    let own = json!({
        "partitions": spec.partitions,
        "unshiftedRegions": spec.unshifted_regions,
        "connections": connections,
        // No topology is without a stage.
        "stages": [{"name": if source.name == "_" { "__" } else { "_" }, "input": source.name, "alarms": {}}],
        "sources": [source],
    });
    Some(
        json!({"apiVersion": API_VERSION, "kind": "StreamTopology", "metadata": {"name": name}, "spec": own})
            .to_string(),
    )
}

/// Returns whether there are stages that need workers of their own.
fn check(manifest: &Manifest) -> Result<bool, Vec<Problem>> {
    let (spec, customs) = (&manifest.topology, Customs::default());
    let is_missing = |name: &&String| !manifest.config_maps.contains_key(*name);
    let missing = spec.fences.iter().enumerate().filter_map(|(index, fences)| {
        let name = fences.config_map.as_ref().filter(is_missing)?;
        Some(Problem::new(
            format!("spec.fences[{index}].configMap"),
            format!("no ConfigMap `{name}` in this namespace"),
        ))
    });
    require_none(missing)?;
    let in_a_folder =
        spec.sinks.iter().position(|sink| sink.archive.as_ref().is_some_and(|archive| !archive.is_on_s3()));
    require_none(in_a_folder.map(|index| {
        Problem::new(
            format!("spec.sinks[{index}].archive.location"),
            "a pod's folders do not last: give `s3://bucket/prefix`",
        )
    }))?;
    require_none(fences::read(manifest, &mut |_| Ok(())).ok().and_then(Result::err))?;
    // Only their own binary can plan custom stages, so its trial finds their mistakes.
    if has_custom_stages(spec) {
        return require_none(
            support::unsupported(spec).into_iter().chain(support::missing_connections(spec)),
        )
        .map(|()| false);
    }
    let outline = Plan::check(spec, &customs).map_err(|problem| vec![problem])?;
    require_none(support::problems_for_workers(spec, &outline))?;
    let plan =
        support::plan_for_workers(spec, &customs, |_| spec.partitions).map_err(|problem| vec![problem])?;
    Ok(plan.segments.len() > spec.sources.len())
}

fn require_none(problems: impl IntoIterator<Item = Problem>) -> Result<(), Vec<Problem>> {
    Some(Vec::from_iter(problems)).filter(|problems| !problems.is_empty()).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec() -> Value {
        json!({
            "sdoPolicy": "idle",
            "sources": [{"name": "cars", "format": "jsonl", "key": "id", "time": {"field": "t"}, "position": {"lat": "a", "lon": "o"}}],
            "stages": [{"name": "zones", "input": "cars", "geofence": {}}],
            "fences": [{"configMap": "depots"}],
        })
    }

    const DEPOT: &str = r#"{"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}"#;

    fn validated(spec: Value, policy: Value, fence: &str) -> Result<Valid, String> {
        let settings = json!({
            "tuningPeriod": "10s", "image": "ebbway:1", "images": {"spike": "spike:1"},
            "kafka": {"brokers": ["kafka:9092"]}, "redis": {"url": "redis://redis"},
        });
        let topology =
            serde_json::from_value(json!({"metadata": {"name": "fleet", "namespace": "east"}, "spec": spec}))
                .unwrap();
        let maps = [("depots".into(), [("depot.json".into(), fence.into())].into())].into();
        validate(
            &topology,
            Some(&policy).filter(|policy| !policy.is_null()),
            maps,
            &serde_json::from_value(settings).unwrap(),
        )
        .map_err(|problems| problems[0].to_string())
    }

    fn with(field: &str, value: Value) -> Value {
        let mut spec = spec();
        spec[field] = value;
        spec
    }

    #[test]
    fn a_file_from_a_laptop_gets_the_clusters_servers_and_names_of_its_namespace() {
        let valid = validated(spec(), json!({}), DEPOT).unwrap();
        let topology = Manifest::parse(&valid.file).unwrap().topology;
        assert_eq!(topology.sources[0].kafka.as_ref().unwrap().topic, "ebbway.east.fleet.cars.input");
        assert_eq!(topology.connections.unwrap().kafka.unwrap().brokers, ["kafka:9092"]);
        assert!(!valid.has_stage_workers);
        let total =
            json!([{"name": "all", "query": {"sql": "SELECT count(*) FROM cars", "window": {"size": "1m"}}}]);
        assert!(validated(with("stages", total), json!({}), DEPOT).unwrap().has_stage_workers);
    }

    #[test]
    fn only_what_can_change_results_makes_a_new_revision() {
        let revision = |spec, policy, fence: &str| validated(spec, policy, fence).unwrap().revision;
        let first = revision(spec(), json!({}), DEPOT);
        assert_eq!(
            first,
            revision(with("parallelism", json!(5)), json!({"expiry": "3s", "maxObjects": 9}), DEPOT)
        );
        assert_eq!(
            first,
            revision(with("workers", json!({"nodeSelector": {"disk": "ssd"}})), json!({}), DEPOT)
        );
        assert_ne!(first, revision(spec(), json!({"retention": "1d"}), DEPOT));
        assert_ne!(first, revision(spec(), json!({}), &DEPOT.replace('1', "2")));
        assert_ne!(first, revision(with("workers", json!({"image": "spike"})), json!({}), DEPOT));
    }

    #[test]
    fn each_mistake_is_named_with_its_place() {
        let query = json!([{"name": "q", "query": {"sql": "SELECT 1 FROM carts"}}]);
        let custom = json!([{"name": "c", "input": "cars", "custom": {"kind": "spike"}}]);
        let for_ever = json!([{"name": "z", "input": "cars", "geofence": {"dwell": "99999999d"}}]);
        for (spec, policy, fence, says) in [
            (
                with("workers", json!({"image": "busybox"})),
                json!({}),
                DEPOT,
                "spec.workers.image: `busybox` is not one of",
            ),
            (with("stages", custom), json!({}), DEPOT, "spec.workers.image: a `custom` stage needs"),
            (with("stages", query), json!({}), DEPOT, "at `carts` (did you mean `cars`?)"),
            (with("stages", for_ever), json!({}), DEPOT, "spec.stages[0].geofence.dwell: "),
            (
                with("fences", json!([{"configMap": "yards"}])),
                json!({}),
                DEPOT,
                "no ConfigMap `yards` in this namespace",
            ),
            (spec(), json!({}), "{", "spec.fences[0].configMap: depot.json: "),
            (spec(), Value::Null, DEPOT, "no SdoPolicy `idle`"),
            (
                spec(),
                json!({"autotune": {"minExpiry": "2d"}}),
                DEPOT,
                "`idle` has a mistake: spec.autotune.minExpiry",
            ),
        ] {
            let message = validated(spec, policy, fence).err().unwrap();
            assert!(message.contains(says), "{message}");
        }
    }
}
