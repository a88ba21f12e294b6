//! The connectors that `ebbway-edge` reads.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Format, Interval, Problem, SecretRef, Source, Tls};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mqtt {
    /// The broker, as `host:port`.
    pub broker: String,
    /// What to subscribe to. A level may be `+`, `#` at the end, or `{NAME}`, which is a `+` whose text becomes that field.
    #[schemars(length(min = 1, max = 64))]
    pub topics: Vec<String>,
    /// Connects with TLS. `{}` trusts the system's authorities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// The user's password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
}

/// The field that a level of an MQTT topic is to become.
pub fn field_of_level(level: &str) -> Option<&str> {
    level.strip_prefix('{')?.strip_suffix('}').filter(|name| !name.is_empty())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Modbus {
    /// The server, as `host:port`.
    pub address: String,
    /// How often each unit is read.
    #[serde(default = "default_period")]
    pub period: Interval,
    /// The unit number of each device, by the name that its records have in `id`. By default unit 1, under the source's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, u8>,
    /// The fields of each record.
    #[schemars(length(min = 1, max = 1024))]
    pub registers: Vec<Register>,
}

fn default_period() -> Interval {
    Interval::from_secs(1)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Register {
    /// The field.
    pub name: String,
    /// As on the wire, from 0: what a manual calls holding register 40001 is 0.
    pub address: u16,
    /// The table that it is in.
    #[serde(default)]
    pub table: RegisterTable,
    /// How one, two or four registers make a number. Coils and discrete inputs are 0 or 1.
    #[serde(default, rename = "type")]
    pub kind: NumberKind,
    /// The register with the lower address holds the less significant part.
    #[serde(default)]
    pub low_word_first: bool,
    /// The field is the number times this, plus `offset`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    /// Added after scaling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RegisterTable {
    #[default]
    Holding,
    Input,
    Coil,
    Discrete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NumberKind {
    #[default]
    U16,
    I16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

impl Register {
    /// The number of addresses that it takes.
    pub fn width(&self) -> u16 {
        use NumberKind::*;
        match (self.table, self.kind) {
            (RegisterTable::Coil | RegisterTable::Discrete, _) | (_, U16 | I16) => 1,
            (_, U32 | I32 | F32) => 2,
            (_, U64 | I64 | F64) => 4,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.connect) != has(self.listen)", "message": "set either connect or listen"}
]))]
pub struct Tcp {
    /// The device to connect to, as `host:port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect: Option<String>,
    /// Where devices connect to, as `address:port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listen: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Udp {
    /// Where devices send to, as `address:port`.
    pub listen: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Serial {
    /// The port, as `/dev/ttyUSB0`. It is read with 8 bits, no parity and one stop bit.
    pub device: String,
    /// Bits a second.
    #[schemars(range(min = 50))]
    pub baud: u32,
}

impl Source {
    pub fn gateway_connectors(&self) -> usize {
        let set = [
            self.mqtt.is_some(),
            self.modbus.is_some(),
            self.tcp.is_some(),
            self.udp.is_some(),
            self.serial.is_some(),
        ];
        set.into_iter().filter(|&set| set).count()
    }

    pub(crate) fn gateway_problems(&self, path: &str) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut require = |holds: bool, field: &str, message: &str| {
            problems.extend((!holds).then(|| Problem::new(format!("{path}{field}"), message)))
        };
        require(
            self.gateway_connectors() <= 1,
            "",
            "has more than one of `mqtt`, `modbus`, `tcp`, `udp` and `serial`",
        );
        let tcp = self.tcp.as_ref();
        require(
            tcp.is_none_or(|tcp| tcp.connect.is_some() != tcp.listen.is_some()),
            ".tcp",
            "needs either `connect` or `listen`",
        );
        for (field, address) in [
            (".mqtt.broker", self.mqtt.as_ref().map(|mqtt| &mqtt.broker)),
            (".modbus.address", self.modbus.as_ref().map(|modbus| &modbus.address)),
            (".tcp.connect", tcp.and_then(|tcp| tcp.connect.as_ref())),
            (".tcp.listen", tcp.and_then(|tcp| tcp.listen.as_ref())),
            (".udp.listen", self.udp.as_ref().map(|udp| &udp.listen)),
        ] {
            require(
                address.is_none_or(|address| host_and_port(address).is_some()),
                field,
                "must be a host and a port alone, as in `localhost:1883`",
            );
        }
        require(
            self.serial.as_ref().is_none_or(|serial| serial.baud >= 50),
            ".serial.baud",
            "must be at least 50",
        );
        if let Some(mqtt) = &self.mqtt {
            require((1..=64).contains(&mqtt.topics.len()), ".mqtt.topics", "needs 1 to 64 topics");
            require(
                mqtt.password.is_none() || mqtt.username.is_some(),
                ".mqtt.password",
                "needs a `username`",
            );
            for (index, topic) in mqtt.topics.iter().enumerate() {
                let field = format!(".mqtt.topics[{index}]");
                let is_level = |level: &str| {
                    level == "+" || field_of_level(level).is_some() || !level.contains(['+', '#', '{', '}'])
                };
                let is_filter = topic == "#"
                    || !topic.is_empty()
                        && topic.strip_suffix("/#").unwrap_or(topic).split('/').all(is_level);
                require(is_filter, &field, "`+` and `{NAME}` must be whole levels, and `#` the last");
                require(
                    !topic.starts_with("$share/"),
                    &field,
                    "a shared subscription would split a key's windows",
                );
                require(
                    self.format == Format::Jsonl || !topic.contains('{'),
                    &field,
                    "only JSON records can take fields from their topic",
                );
            }
        }
        if let Some(Modbus { period, registers, .. }) = &self.modbus {
            require(
                self.format == Format::Jsonl && self.time.is_none(),
                ".modbus",
                "makes its own records: leave `format` and `time` out",
            );
            require(period.micros() >= 10_000, ".modbus.period", "must be at least 10ms");
            require((1..=1024).contains(&registers.len()), ".modbus.registers", "needs 1 to 1024 registers");
            let repeat = find_repeat(
                ["id"].into_iter().chain(registers.iter().map(|register| register.name.as_str())),
            );
            require(
                repeat.is_none(),
                ".modbus.registers",
                &format!("the name `{}` is taken", repeat.unwrap_or_default()),
            );
            for (index, register) in registers.iter().enumerate() {
                require(
                    register.address.checked_add(register.width() - 1).is_some(),
                    &format!(".modbus.registers[{index}]"),
                    "goes past the last address",
                );
            }
        }
        problems
    }
}

/// An IPv6 address is in brackets, and is given without them.
pub fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) =
        address.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@', ' ']))?;
    Some((host.trim_matches(['[', ']']), port.parse().ok()?))
}

pub(crate) fn find_repeat<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = std::collections::BTreeSet::new();
    names.find(|name| !seen.insert(name.to_lowercase()))
}

/// A device's number in the user's unit.
pub fn scaled(raw: serde_json::Value, scale: Option<f64>, offset: Option<f64>) -> serde_json::Value {
    if scale.or(offset).is_none() {
        return raw;
    }
    let scaled = raw.as_f64().map(|raw| raw * scale.unwrap_or(1.0) + offset.unwrap_or(0.0));
    // 217 tenths are 21.7, and not a hair more.
    scaled.and_then(|scaled| format!("{scaled:.13e}").parse::<f64>().ok()).into()
}
