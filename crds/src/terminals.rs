//! JT/T 808 terminals: how they connect, and what they are told.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Interval, Problem, Resources, Sink, Source, Stage, StreamTopologySpec, TimeField, devices::find_repeat,
    nearest, workers::MAX_REPLICAS,
};

/// Those of a terminal's record, beside the values of its OBD profile.
pub(crate) const TERMINAL_FIELDS: [&str; 19] = [
    "id",
    "time",
    "received",
    "lat",
    "lon",
    "speed",
    "heading",
    "altitude",
    "valid",
    "ignition",
    "alarms",
    "status",
    "backlog",
    "odometer",
    "fuel",
    "recorderSpeed",
    "signal",
    "satellites",
    "extras",
];
const MAX_LISTED: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Terminals {
    /// Where they connect to.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// Also takes datagrams on that port. Whoever can forge a terminal's address can then speak for it.
    pub udp: bool,
    /// Who gets a code by registering. `once`: an enrolled terminal, until it has used one. `repeated`: an enrolled terminal, at any time. `open`: anyone.
    pub enrolment: Enrolment,
    /// Terminals that are enrolled, by their numbers in quotes. `ebbway terminal enrol` adds any number more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_LISTED))]
    pub enrolled: Vec<String>,
    /// The zone of their clocks; `+08:00` by default, as the standard says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The zones of terminals that differ, by their numbers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub zones: BTreeMap<String, String>,
    /// Values that become fields of their records.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub obd: Vec<ObdValue>,
    /// A connection that sends no frame for so long is closed.
    pub idle_timeout: Interval,
    /// For each gateway.
    #[schemars(range(min = 1))]
    pub max_connections: u32,
    /// The gateway's pods and its Service, in a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Gateway>,
}

impl Default for Terminals {
    fn default() -> Self {
        let (udp, enrolment, enrolled, zone, zones, obd, gateway) = Default::default();
        Self {
            port: 6808,
            udp,
            enrolment,
            enrolled,
            zone,
            zones,
            obd,
            idle_timeout: Interval::from_secs(600),
            max_connections: 200_000,
            gateway,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Enrolment {
    #[default]
    Once,
    Repeated,
    Open,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Gateway {
    /// Any of them serves any terminal.
    #[schemars(range(max = MAX_REPLICAS))]
    pub replicas: u16,
    /// That of the Service `NAME-terminals`. Terminals outside the cluster need another than the default.
    pub service_type: ServiceType,
    /// For each pod, in place of the chart's defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

impl Default for Gateway {
    fn default() -> Self {
        Self { replicas: 2, service_type: ServiceType::ClusterIP, resources: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    ClusterIP,
    NodePort,
    LoadBalancer,
}

/// Where one value is. The steps are taken in the order of these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.extra) != has(self.passThrough)", "message": "set either extra or passThrough"}
]))]
pub struct ObdValue {
    /// The field.
    pub name: String,
    /// The id of the extra of a position that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra: Option<u8>,
    /// The type of the pass-through message that has it. The value goes with the terminal's next position.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_through: Option<u8>,
    /// Bytes to pass over.
    #[serde(default)]
    pub skip: u16,
    /// Its id in a list of items, each an id of two bytes, a length of one and a value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<u16>,
    /// Its place, from 0, in a text with commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u8>,
    /// Its bytes; by default all that are left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u8>,
    /// Numbers are big-endian, with up to eight bytes.
    #[serde(default, rename = "type")]
    pub kind: ObdKind,
    /// The field is the number times this, plus `offset`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    /// Added after scaling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ObdKind {
    #[default]
    Unsigned,
    Signed,
    Text,
    Hex,
}

/// As the long header has it. Leading zeros make no difference.
pub fn terminal_number(text: &str) -> Result<[u8; 10], String> {
    let digits = Some(text.trim())
        .filter(|digits| digits.len() <= 20 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let number = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok());
    number
        .and_then(|number| number.to_be_bytes().last_chunk().copied())
        .ok_or_else(|| format!("{text:?} is not a terminal's number, which has up to 20 digits"))
}

impl Terminals {
    pub(crate) fn problems(&self, path: &str) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut note = |field: &str, message: Option<String>| {
            problems.extend(message.map(|message| Problem::new(format!("{path}.{field}"), message)))
        };
        let unless = |holds: bool, message: &str| (!holds).then(|| message.to_owned());
        note("port", unless(self.port > 0, "must be from 1 to 65535"));
        note("maxConnections", unless(self.max_connections > 0, "must be at least 1"));
        note("idleTimeout", unless(self.idle_timeout.0.as_secs() > 0, "must be at least 1s"));
        note(
            "enrolled",
            unless(
                self.enrolled.len() <= MAX_LISTED,
                "has over 4,096 terminals: use `ebbway terminal enrol`",
            ),
        );
        for (index, number) in self.enrolled.iter().enumerate() {
            note(&format!("enrolled[{index}]"), terminal_number(number).err());
        }
        for (number, zone) in &self.zones {
            let is_known = TimeField { zone: Some(zone.clone()), ..TimeField::default() }.time_zone().is_ok();
            note(
                "zones",
                terminal_number(number).err().or(unless(is_known, &format!("unknown time zone {zone:?}"))),
            );
        }
        note("obd", unless(self.obd.len() <= 256, "has over 256 values"));
        let repeat =
            find_repeat(TERMINAL_FIELDS.into_iter().chain(self.obd.iter().map(|value| value.name.as_str())));
        note("obd", repeat.map(|name| format!("the name `{name}` is taken")));
        for (index, value) in self.obd.iter().enumerate() {
            note(
                &format!("obd[{index}]"),
                unless(
                    value.extra.is_some() != value.pass_through.is_some(),
                    "needs either `extra` or `passThrough`",
                ),
            );
        }
        problems
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Driver {
    /// The text for each type of event, such as `overspeed.start`. `{limit}` stands for that field or column of the event.
    pub texts: BTreeMap<String, String>,
    /// The terminal also reads it out.
    #[serde(default = "crate::source::yes")]
    pub speak: bool,
    /// An event that is older is no longer sent.
    #[serde(default = "default_max_age")]
    pub max_age: Interval,
}

fn default_max_age() -> Interval {
    Interval::from_secs(120)
}

/// A text in pieces: plain text, and then perhaps the name of a field.
pub fn template_pieces(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split_inclusive('}').map(|piece| {
        match piece.strip_suffix('}').and_then(|piece| piece.rsplit_once('{')) {
            Some((plain, field)) => (plain, Some(field)),
            None => (piece, None),
        }
    })
}

impl Driver {
    pub(crate) fn problems(&self, path: &str, sink: &Sink, topology: &StreamTopologySpec) -> Vec<Problem> {
        if topology.terminals().is_none() || self.texts.is_empty() {
            return vec![Problem::new(path, "needs some `texts`, and a source with `terminals`")];
        }
        let stages = Vec::from_iter(
            topology.stages.iter().filter(|stage| sink.takes(&stage.name)).map(Stage::vehicle_events),
        );
        let (known, path) = (stages.iter().flatten(), format!("{path}.texts"));
        let problem = |(kind, text): (&String, &String)| match known
            .clone()
            .find(|(kinds, _)| kinds.contains(&kind.as_str()))
        {
            Some((_, own)) => {
                let fields = ["key", "time", "stage", "type"].iter().chain(*own).copied();
                let unknown = template_pieces(text)
                    .filter_map(|(_, field)| field)
                    .find(|field| !fields.clone().any(|known| known == *field))?;
                Some(
                    Problem::new(&path, format!("`{kind}` has no field `{unknown}`"))
                        .suggest(unknown, fields),
                )
            }
            None if stages.contains(&None)
                && (kind == "row"
                    || nearest(kind, known.clone().flat_map(|(kinds, _)| kinds.iter().copied()))
                        .is_none()) =>
            {
                None
            }
            None => Some(
                Problem::new(&path, format!("no stage of this sink gives `{kind}`"))
                    .suggest(kind, known.clone().flat_map(|(kinds, _)| kinds.iter().copied())),
            ),
        };
        self.texts.iter().filter_map(problem).collect()
    }
}

impl StreamTopologySpec {
    /// The source that has terminals, after its index.
    pub fn terminals(&self) -> Option<(usize, &Source, &Terminals)> {
        self.sources
            .iter()
            .enumerate()
            .find_map(|(index, source)| Some((index, source, source.terminals.as_ref()?)))
    }
}
