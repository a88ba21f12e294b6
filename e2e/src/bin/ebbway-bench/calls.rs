//! Each call of the API, one at a time, beside a worker and a gateway that have nothing else to do.

use std::{fs, path::Path, thread, time::Instant};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::{
    api::Api,
    measure::median,
    server::output,
    terminal::{self, Terminal},
};
use ebbway_jt808::message::LOCATED;
use serde_json::{Value, json};

use crate::{Load, ebbway, servers::Servers};

/// How often a call is made, if it is small and if it is large.
const OFTEN: u32 = 20;
const SELDOM: u32 = 3;
const TERMINAL: u64 = 13_800_138_000;
/// Enough for several pages of every list.
const FIXES: u64 = 1_000_000;
const LONG_TRACK: u32 = 500_000;

/// The milliseconds until the whole answer is there, and its bytes.
pub fn time(api: &Api, call: &str, body: Option<String>, status: u16) -> Result<(f64, usize)> {
    let mut request = api.request(call)?;
    if let Some(body) = body {
        request = request.header("content-type", "application/json").body(body);
    }
    let (started, answer) = (Instant::now(), request.send()?);
    let (given, bytes) = (answer.status(), answer.bytes()?);
    let time_ms = started.elapsed().as_secs_f64() * 1e3;
    ensure!(given == status, "{call}: {given} {}", String::from_utf8_lossy(&bytes));
    Ok((time_ms, bytes.len()))
}

/// Prints a row of the table. The number of the turn takes the place of `#` in `call`.
fn row(api: &Api, call: &str, note: &str, turns: u32, body: impl Fn(u32) -> Option<String>) -> Result<()> {
    let status = if call.starts_with("GET") || call.starts_with("POST") { 200 } else { 204 };
    let answers = (0..turns).map(|turn| time(api, &call.replace('#', &turn.to_string()), body(turn), status));
    let (times_ms, sizes): (Vec<_>, Vec<_>) = answers.collect::<Result<_>>()?;
    let slowest_ms = times_ms.iter().copied().fold(0.0, f64::max);
    let kib = median(sizes.into_iter().map(|bytes| bytes as f64 / 1024.0).collect());
    println!("| `{call}` | {note} | {kib:.1} KiB | {:.1} ms | {slowest_ms:.1} ms |", median(times_ms));
    Ok(())
}

fn read(api: &Api) -> Result<()> {
    let get = |path: &str, note, turns| row(api, &format!("GET {path}"), note, turns, |_| None);
    for path in ["config", "openapi.json", "pipeline", "fences/home-#", "fences?vehicle=car-#"] {
        get(path, "", OFTEN)?;
    }
    for list in ["vehicles", "fences", "events", "trips", "results"] {
        ensure!(!api.get(list)?["next"].is_null(), "there are too few {list}");
        get(list, "100", OFTEN)?;
        get(&format!("{list}?limit=10000"), "Up to 10,000", SELDOM)?;
    }
    for list in ["events", "trips", "results"] {
        let page = api.get(list)?;
        let key = page["items"][0]["key"].as_str().context("an item has no key")?;
        get(&format!("{list}?key={key}"), "", OFTEN)?;
    }
    for format in ["json", "geojson", "csv"] {
        for (to, note, turns) in [("06T00:01:40Z", "100 fixes", OFTEN), ("12", "500,000 fixes", SELDOM)] {
            get(
                &format!("vehicles/long/track?from=2025-01-06&to=2025-01-{to}&format={format}"),
                note,
                turns,
            )?;
        }
    }
    Ok(())
}

fn edit(api: &Api, load: Load, folder: &Path) -> Result<()> {
    for (name, size, turns) in [("small", 10, OFTEN), ("large", 100_000, SELDOM)] {
        let shape = ["--cities=1", &format!("--edges={size}"), "--fences=shape.geojson"];
        output(load.fleet(0, folder)?.args(shape))?;
        let mut fence: Value = serde_json::from_slice(&fs::read(folder.join("shape.geojson"))?)?;
        fence["features"][0]["properties"]["vehicles"] = json!([]);
        let (path, edges, vehicles) =
            (format!("fences/{name}-#"), format!("{size} edges"), format!("{size} vehicles"));
        let keys = |turn: u32| (0..size).map(move |number| format!("{size}{turn:02}{number:010}"));
        row(api, "POST vehicles", &vehicles, turns, |turn| {
            Some(Value::from_iter(keys(turn).map(|key| json!({"key": key, "plate": key}))).to_string())
        })?;
        row(api, &format!("PUT {path}"), &edges, turns, |_| Some(fence.to_string()))?;
        row(api, &format!("GET {path}"), &edges, turns, |_| None)?;
        for change in ["add", "remove"] {
            row(api, &format!("PATCH {path}/vehicles"), &format!("`{change}`, {vehicles}"), turns, |turn| {
                Some(json!({change: Vec::from_iter(keys(turn))}).to_string())
            })?;
        }
        row(api, &format!("DELETE {path}"), &edges, turns, |_| None)?;
    }
    row(api, "DELETE vehicles/car-#", "", OFTEN, |_| None)?;
    row(api, "DELETE vehicles/long", "500,000 fixes", 1, |_| None)
}

fn command(api: &Api, mut terminal: Terminal) -> Result<()> {
    let answers = thread::spawn(move || {
        (0..OFTEN).try_for_each(|_| terminal.text().map(drop))?;
        let here = terminal::position(&terminal::fix(jiff::Timestamp::now().as_second(), [117.0, 30.0], 0));
        (0..OFTEN).try_for_each(|_| {
            let (request, _) = terminal.hear()?;
            terminal.say(LOCATED, &[&request.serial.to_be_bytes()[..], &here].concat())
        })?;
        anyhow::Ok(terminal)
    });
    let call = format!("POST vehicles/{TERMINAL:012}/commands");
    row(api, &call, "`text`", OFTEN, |_| Some(json!({"type": "text", "text": "Come back"}).to_string()))?;
    row(api, &call, "`locate`", OFTEN, |_| Some(json!({"type": "locate"}).to_string()))?;
    answers.join().ok().context("the terminal has panicked")?.map(drop)
}

/// It gives the servers another topology, so no other worker may run on them.
pub fn measure(servers: &Servers, load: Load, folder: &Path) -> Result<()> {
    let mut spec = servers.spec("calls", "rides", servers.postgres.connection());
    let vans = json!({"name": "vans", "format": "jt808", "terminals": {"enrolment": "open"}, "kafka": {"topic": "vans"}});
    spec["sources"] = json!([spec["sources"][0], vans]);
    spec["stages"] = json!([
        {"name": "zones", "input": "cars", "geofence": {}},
        {"name": "trips", "input": "cars", "trips": {}},
        {"name": "pace", "query": {"sql": "SELECT id, avg(speed) AS mean FROM cars GROUP BY id", "window": {"size": "5m"}}},
        {"name": "speeding", "input": "vans", "overspeed": {"limit": 130}},
    ]);
    spec["sinks"] = json!([{"name": "history", "history": {}}]);
    servers.describe(spec)?;
    ["rides", "vans"].into_iter().try_for_each(|topic| servers.kafka.create_topic(topic, 16))?;
    let homes = ["--personal", "--edges=10", "--topology=topology.yaml"];
    output(load.simulate(FIXES, folder)?.args(homes))?;
    output(ebbway(folder)?.args(["fence", "set", "topology.yaml", "fences.geojson"]))?;
    let (mut worker, (_server, api)) = (servers.launch("worker")?, servers.api()?);
    let gateway = servers.launch("gateway --terminals=127.0.0.1:0")?;
    servers.kafka.await_group(&mut worker, "calls", "rides")?;
    servers.kafka.await_group(&mut worker, "calls.history.outbox", "calls.history.outbox")?;
    servers.postgres.sql(&format!(
        "INSERT INTO fixes SELECT timestamptz '2025-01-06' + step * interval '1 s', 30, 100 + step * 1e-4::float8 / 2, 17, 'long', 'cars'
        FROM generate_series(0, {LONG_TRACK} - 1) step"
    ))?;
    servers.postgres.sql("VACUUM ANALYZE")?;

    println!(
        "\nEach call, for one caller.\n\n| | With | Its answer | Median | Slowest |\n|---|---|--:|--:|--:|"
    );
    read(&api)?;
    command(&api, Terminal::join(&gateway.logged_after(" terminals on ")?, TERMINAL)?.0)?;
    edit(&api, load, folder)
}
