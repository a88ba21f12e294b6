//! A file of resources: one topology, with its policy and ConfigMaps.

use std::collections::BTreeMap;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use crate::{
    API_VERSION, MAX_TOPOLOGY_NAME, Mistake, Problem, SdoPolicySpec, Source, StreamTopologySpec,
    yaml::{self, Places},
};

pub const MAX_MANIFEST_BYTES: usize = 8 << 20;

/// A topology that passed every check, with what it refers to.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub name: String,
    pub topology: StreamTopologySpec,
    pub policy: SdoPolicySpec,
    /// The file has an SdoPolicy, and the topology names none.
    pub ignores_a_policy: bool,
    pub config_maps: BTreeMap<String, BTreeMap<String, String>>,
    places: Places,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Resource<Spec> {
    api_version: String,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: Metadata,
    spec: Spec,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Metadata,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

#[derive(Default)]
struct Contents {
    topology: Option<(String, StreamTopologySpec, Places)>,
    policies: BTreeMap<String, SdoPolicySpec>,
    config_maps: BTreeMap<String, BTreeMap<String, String>>,
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self, Vec<Mistake>> {
        let of_the_file = |message: String| vec![Mistake { problem: Problem::new("", message), span: 0..0 }];
        if text.len() > MAX_MANIFEST_BYTES {
            return Err(of_the_file(format!("the file is larger than {} MiB", MAX_MANIFEST_BYTES >> 20)));
        }
        let (mut contents, mut mistakes) = (Contents::default(), Vec::new());
        for (document, places) in yaml::documents(text)?.into_iter().filter(|(value, _)| !value.is_null()) {
            let problems = contents.add(document, &places).unwrap_or_else(|problem| vec![problem]);
            mistakes.extend(problems.into_iter().map(|problem| places.locate(problem)));
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let Contents { topology, policies, config_maps } = contents;
        let (name, topology, places) =
            topology.ok_or_else(|| of_the_file("the file has no StreamTopology".into()))?;
        let policy = match &topology.sdo_policy {
            None => SdoPolicySpec::default(),
            Some(wanted) => policies.get(wanted).cloned().ok_or_else(|| {
                let problem = Problem::new("spec.sdoPolicy", format!("no SdoPolicy `{wanted}` in this file"));
                vec![places.locate(problem.suggest(wanted, policies.keys().map(String::as_str)))]
            })?,
        };
        let ignores_a_policy = topology.sdo_policy.is_none() && !policies.is_empty();
        Ok(Self { name, ignores_a_policy, topology, policy, config_maps, places })
    }

    /// A file that gives this topology and this policy.
    pub fn write(name: &str, topology: &StreamTopologySpec, policy: &SdoPolicySpec) -> String {
        let resource = |kind, spec| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let topology = StreamTopologySpec { sdo_policy: Some(name.into()), ..topology.clone() };
        format!(
            "{}\n---\n{}\n",
            resource("StreamTopology", json!(topology)),
            resource("SdoPolicy", json!(policy))
        )
    }

    /// Places a problem of the topology in the file.
    pub fn locate(&self, problem: Problem) -> Mistake {
        self.places.locate(problem)
    }
}

impl SdoPolicySpec {
    /// Reads and checks the `spec` of a resource that is in no file.
    pub fn from_json(spec: Value) -> Result<Self, Vec<Problem>> {
        let within_spec =
            |problem: Problem| vec![Problem { path: format!("spec.{}", problem.path), ..problem }];
        let policy: Self = typed(spec).map_err(within_spec)?;
        let problems = policy.problems();
        if problems.is_empty() { Ok(policy) } else { Err(problems) }
    }
}

impl Contents {
    fn add(&mut self, document: Value, places: &Places) -> Result<Vec<Problem>, Problem> {
        let ours = document["apiVersion"].as_str().is_none_or(|version| version.contains("ebbway"));
        match document["kind"].as_str() {
            Some("StreamTopology") if self.topology.is_some() => {
                Err(Problem::new("kind", "a second StreamTopology")
                    .help("keep each topology in a file of its own"))
            }
            Some("StreamTopology") => {
                let (name, mut spec) = resource::<StreamTopologySpec>(document)?;
                spec.sources.iter_mut().for_each(Source::complete);
                if spec.api.is_some() {
                    spec.add_sinks_for_the_api();
                }
                let mut problems = spec.problems();
                if name.len() > MAX_TOPOLOGY_NAME
                    || name.contains('.')
                    || !name.starts_with(char::is_alphabetic)
                {
                    let rule = format!(
                        "starts with a letter, and has up to {MAX_TOPOLOGY_NAME} lower-case letters, digits and `-`"
                    );
                    problems.push(Problem::new("metadata.name", format!("a topology's name {rule}")));
                }
                self.topology = Some((name, spec, places.clone()));
                Ok(problems)
            }
            Some("SdoPolicy") => {
                let (name, spec) = resource::<SdoPolicySpec>(document)?;
                let problems = spec.problems();
                match self.policies.insert(name, spec) {
                    Some(_) => Err(Problem::new("metadata.name", "a second SdoPolicy of this name")),
                    None => Ok(problems),
                }
            }
            Some("ConfigMap") => {
                let ConfigMap { metadata, data } = typed(document)?;
                self.config_maps.insert(metadata.name, data);
                Ok(Vec::new())
            }
            Some(kind) if ours => Err(Problem::new("kind", format!("unknown kind `{kind}`"))
                .suggest(kind, ["StreamTopology", "SdoPolicy"])),
            // Secrets, namespaces and the like are kubectl's business.
            Some(_) => Ok(Vec::new()),
            None => Err(Problem::new("", "this document has no `kind`")
                .help(format!("start it with `apiVersion: {API_VERSION}` and `kind: StreamTopology`"))),
        }
    }
}

fn resource<Spec: DeserializeOwned>(document: Value) -> Result<(String, Spec), Problem> {
    let Resource { api_version, metadata: Metadata { name }, spec, .. } = typed(document)?;
    if api_version != API_VERSION {
        return Err(Problem::new("apiVersion", format!("unknown version `{api_version}`"))
            .help(format!("write `{API_VERSION}`")));
    }
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
    };
    if name.len() > 253 || !name.split('.').all(is_label) {
        return Err(Problem::new("metadata.name", format!("Kubernetes would refuse the name {name:?}"))
            .help("use lower-case letters and digits, with `-` or `.` between them"));
    }
    Ok((name, spec))
}

fn typed<T: DeserializeOwned>(document: Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(document).map_err(|error| {
        let path = error.path().to_string();
        explain(path.trim_start_matches('.'), &error.inner().to_string())
    })
}

/// Rewrites serde's message in the user's terms.
fn explain(path: &str, message: &str) -> Problem {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return Problem::new(path, message);
    };
    if found.starts_with("unknown ") {
        let name = found.split('`').nth(1).unwrap_or_default();
        let known = expected.split('`').skip(1).step_by(2);
        return Problem::new(path, found.replacen("variant", "value", 1)).suggest(name, known);
    }
    let wanted = match expected {
        "f64" => "a number",
        "u8" => "a whole number from 0 to 255",
        "u16" if ["address", "port", "item", "skip"].iter().any(|field| path.ends_with(field)) => {
            "a whole number from 0 to 65535"
        }
        "u16" => "a whole number from 0 to 1024",
        "u32" => "a whole number from 1 to 4294967295",
        "a string" => "text (put it in quotes)",
        "a sequence" => "a list, as in `[a, b]`",
        "a boolean" => "`true` or `false`",
        "string or map" => "one of the documented words",
        _ if expected.starts_with("struct ") => "settings, as in `{name: value}`",
        _ => expected,
    };
    let found = found.split_once(": ").map_or(found, |(_, value)| value);
    Problem::new(path, format!("expected {wanted}, found {found}"))
}
