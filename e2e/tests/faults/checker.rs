//! Compares what every sink has with what was sent, and with the events of an undisturbed run. It uses no code of the product.

use std::{collections::BTreeMap, fmt, fs, time::Instant};

use anyhow::Result;
use ebbway_e2e::{distinct, s3::duckdb, server::output};
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    faults::EDITED,
    feed::{Kind, Sent},
    world::{EVENTS, PREFIX, World, pause},
};

pub struct Reference {
    cars: Sent,
    vans: Vec<String>,
    events: Vec<Value>,
}

/// Says how two lists differ, whatever their order.
fn differences(
    what: &str,
    wanted: impl Iterator<Item = String>,
    found: impl Iterator<Item = String>,
) -> Vec<String> {
    let mut balance = BTreeMap::<String, i64>::new();
    wanted.for_each(|item| *balance.entry(item).or_default() -= 1);
    found.for_each(|item| *balance.entry(item).or_default() += 1);
    let describe = |(name, sign): (&str, i64)| {
        let odd =
            Vec::from_iter(balance.iter().filter(|(_, count)| count.signum() == sign).map(|(item, _)| item));
        (!odd.is_empty())
            .then(|| format!("{what}: {name} {}, such as {:#?}", odd.len(), &odd[..odd.len().min(3)]))
    };
    [("missing", -1), ("surplus", 1)].into_iter().filter_map(describe).collect()
}

impl Reference {
    pub fn new(world: &World, cars: Sent, vans: Vec<String>) -> Result<Self> {
        fs::write(
            world.folder().join("cars.jsonl"),
            String::from_iter(cars.records.iter().map(|(_, text)| format!("{text}\n"))),
        )?;
        fs::write(world.folder().join("vans.jsonl"), vans.join("\n"))?;
        let flags = "--order arrival --fences cities.json --archive undisturbed --input cars=cars.jsonl --input vans=vans.jsonl";
        let events = output(&mut world.ebbway(&format!("run world.yaml {flags}"))?)?
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<_, _>>()?;
        Ok(Self { cars, vans, events })
    }

    fn sent(&self, kinds: &[Kind]) -> impl Iterator<Item = &String> {
        self.cars.records.iter().filter(move |(kind, _)| kinds.contains(kind)).map(|(_, text)| text)
    }

    /// An edit takes effect wherever its partition has come to, so the run has nothing to say of that fence.
    fn is_compared(&self, event: &Value) -> bool {
        let is_closed = event["time"].as_str().and_then(|time| time.parse::<Timestamp>().ok())
            <= Some(self.cars.closed_until);
        (is_closed || event["stage"] == "hasty") && event["fence"] != EDITED
    }

    fn compare_events(&self, sink: &str, found: Vec<Value>) -> Vec<String> {
        let found = match distinct(found) {
            Ok(found) => Vec::from_iter(found.into_values()),
            Err(error) => return vec![format!("{sink}: {error}")],
        };
        let texts = |events: &[Value]| {
            Vec::from_iter(events.iter().filter(|event| self.is_compared(event)).map(Value::to_string))
                .into_iter()
        };
        let mut findings = differences(sink, texts(&self.events), texts(&found));
        let closed = self
            .sent(&[Kind::Good])
            .filter(|fix| serde_json::from_str(fix).is_ok_and(|fix| self.is_compared(&fix)))
            .count() as u64;
        for stage in ["each", "total"] {
            let counted: u64 = found
                .iter()
                .filter(|event| event["stage"] == stage && self.is_compared(event))
                .filter_map(|event| event["row"]["n"].as_u64())
                .sum();
            findings.extend(
                (counted != closed)
                    .then(|| format!("{sink}: `{stage}` has counted {counted} of {closed} fixes")),
            );
        }
        let mut crossings = Vec::from_iter(found.iter().filter(|event| event["fence"] == EDITED));
        crossings.sort_by_key(|event| [&event["key"], &event["time"]].map(Value::as_str));
        for of_one in crossings.chunk_by(|a, b| a["key"] == b["key"]) {
            let alternate = of_one
                .iter()
                .zip(["fence.enter", "fence.exit"].iter().cycle())
                .all(|(event, kind)| event["type"] == *kind);
            findings.extend((!alternate).then(|| {
                format!("{sink}: entries and exits do not take turns: {}", serde_json::json!(of_one))
            }));
        }
        findings
    }

    /// Empty if nothing is lost, counted twice or contradicted, and each record is where it belongs.
    pub fn compare(&self, world: &World) -> Result<Vec<String>> {
        let (kafka, lines) =
            (&world.brokers.kafka, |text: String| Vec::from_iter(text.lines().map(String::from)).into_iter());
        let posted = world
            .webhook
            .accepted()
            .iter()
            .map(|post| serde_json::from_slice::<Vec<Value>>(&post.body))
            .collect::<Result<Vec<_>, _>>()?;
        let stored = "SELECT details || jsonb_build_object('id', id, 'stage', stage, 'time', time) FROM (TABLE events UNION ALL TABLE results) all_of_them";
        let stored = world
            .postgres
            .sql(stored)?
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<Vec<Value>, _>>()?;
        let ids = |events: &[Value]| {
            Vec::from_iter(
                events.iter().filter(|event| self.is_compared(event)).map(|event| event["id"].to_string()),
            )
            .into_iter()
        };
        let place = |text: &String| {
            let fix: Value = serde_json::from_str(text).ok()?;
            Some(format!(
                "{}|{}|{}",
                fix["id"].as_str()?,
                fix["time"].as_str()?.parse::<Timestamp>().ok()?.as_second(),
                fix["lon"].as_f64()?
            ))
        };
        let rejected = BTreeMap::from_iter(
            kafka
                .read(&format!("{PREFIX}.rejected"))?
                .into_iter()
                .map(|bad| (format!("{} {}", bad["input"], bad["line"]), bad)),
        );
        let archived = duckdb(world.folder(), "SELECT hex(record) FROM 'raw/*/day=*/*.parquet'")?;
        let hex = |(_, text): &(Kind, String)| {
            String::from_iter(
                text.bytes()
                    .flat_map(|byte| [byte >> 4, byte & 15])
                    .map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])),
            )
        };
        let findings = [
            self.compare_events("events in Kafka", kafka.read(EVENTS)?),
            self.compare_events("events at the webhook", posted.concat()),
            differences("events in the history", ids(&self.events), ids(&stored)),
            differences(
                "fixes in the history",
                self.sent(&[Kind::Good, Kind::Late]).chain(&self.vans).filter_map(place),
                lines(world.postgres.sql("SELECT key, extract(epoch FROM time)::bigint, lon FROM fixes")?),
            ),
            differences(
                "rejected records",
                self.sent(&[Kind::Rejected]).cloned(),
                rejected.values().filter_map(|bad| Some(bad["text"].as_str()?.into())),
            ),
            differences("records in the archive", self.cars.records.iter().map(hex), lines(archived)),
        ];
        Ok(findings.concat())
    }

    /// The last windows close a moment after the last record.
    pub fn await_agreement(&self, world: &World) -> Result<Vec<String>> {
        let started = Instant::now();
        loop {
            pause(3.0);
            let findings = self.compare(world)?;
            if findings.is_empty() || started.elapsed().as_secs() > 90 {
                return Ok(findings);
            }
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [good, duplicate, late, rejected] =
            [Kind::Good, Kind::Duplicate, Kind::Late, Kind::Rejected].map(|kind| self.sent(&[kind]).count());
        let (vans, events) = (self.vans.len(), self.events.len());
        write!(
            out,
            "{good} good, {duplicate} duplicate, {late} late and {rejected} rejected records, {vans} through the gateway, and {events} events agree"
        )
    }
}
