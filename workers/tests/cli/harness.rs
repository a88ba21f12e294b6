use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
};

use ebbway_geo::Point;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const START_S: i64 = 1_760_000_400;
pub const HEADER: &str = "id,time,lon,lat,speed\n";

/// A place in metres east and north of one origin.
pub fn at(east_m: f64, north_m: f64) -> [f64; 2] {
    let Point { lon, lat } = Point::new(121.4, 31.2).moved(east_m, north_m);
    [lon, lat]
}

pub fn row(vehicle: &str, second: i64, [lon, lat]: [f64; 2], speed: f64) -> String {
    format!("{vehicle},{},{lon},{lat},{speed}\n", START_S + second)
}

/// The rows of the vehicle `car`, each from (second, metres east, speed).
pub fn track(fixes: impl IntoIterator<Item = (i64, i32, i32)>) -> String {
    fixes
        .into_iter()
        .map(|(second, east_m, speed)| row("car", second, at(east_m.into(), 0.0), speed.into()))
        .collect()
}

/// The same, for fixes 10 s apart at these places.
pub fn places(easts_m: &[i32]) -> String {
    track((0..).step_by(10).zip(easts_m).map(|(second, &east_m)| (second, east_m, 30)))
}

/// The same, for legs of (seconds, km/h) with a fix every 10 s. A negative speed is a silence.
pub fn journey(legs: &[(i64, i32)]) -> String {
    let (mut second, mut east_m, mut rows) = (0, 0.0, row("car", 0, at(0.0, 0.0), 0.0));
    for &(seconds, speed) in legs {
        for _ in 0..seconds / 10 {
            (second, east_m) = (second + 10, east_m + f64::from(speed.max(0)) / 0.36);
            rows.extend((speed >= 0).then(|| row("car", second, at(east_m, 0.0), speed.into())));
        }
    }
    rows
}

pub fn feature(geometry: &str, coordinates: Value, properties: Value) -> Value {
    json!({"type": "Feature", "properties": properties, "geometry": {"type": geometry, "coordinates": coordinates}})
}

pub fn circle(name: &str, east_m: f64, radius_m: f64) -> Value {
    feature("Point", json!(at(east_m, 0.0)), json!({"name": name, "radius": radius_m}))
}

pub fn with(mut fence: Value, property: &str, value: Value) -> Value {
    fence["properties"][property] = value;
    fence
}

/// A topology in a folder of its own. By default it has one source, `cars`, and a 100 m circle, `depot`.
pub struct Job {
    pub spec: Value,
    pub policy: Value,
    pub fences: Vec<Value>,
    pub program: PathBuf,
    folder: TempDir,
}

impl Job {
    pub fn new(stages: &[Value]) -> Self {
        let named = stages.iter().zip(0..).map(|(stage, number)| {
            let mut stage = stage.clone();
            (stage["name"], stage["input"]) = (format!("stage-{number}").into(), "cars".into());
            stage
        });
        let source = json!({
            "name": "cars", "format": "csv", "key": "id", "time": {"field": "time"},
            "position": {"lat": "lat", "lon": "lon", "speed": "speed"},
        });
        let spec = json!({"sdoPolicy": "test", "sources": [source], "stages": named.collect::<Vec<_>>()});
        Self {
            spec,
            policy: json!({}),
            fences: vec![circle("depot", 0.0, 100.0)],
            program: env!("CARGO_BIN_EXE_ebbway").into(),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    pub fn geofence(settings: Value) -> Self {
        Self::new(&[json!({"geofence": settings})])
    }

    pub fn overspeed(settings: Value) -> Self {
        Self::new(&[json!({"overspeed": settings})])
    }

    /// All stages of fixes, on half a day of a simulated fleet in `fleet.csv`.
    pub fn fleet(simulation: &str) -> Self {
        let mut job = Self::new(&[
            json!({"geofence": {"dwell": "30s", "crossings": true}}),
            json!({"overspeed": {"limit": 65}}),
            json!({"trips": {"stops": true, "slow": {"below": 30, "minDuration": "10s"}}}),
            json!({"fatigue": {"driving": "40m", "daily": "2h"}}),
            json!({"harsh": {"acceleration": 1, "braking": 1}}),
            json!({"route": {"fences": ["city-0", "home-0", "home-1", "home-2"]}}),
        ]);
        let simulate = format!(
            "simulate --duration 12h --cities 3 --edges 60 --fences made.geojson --output fleet.csv {simulation}"
        );
        assert!(job.ebbway(&simulate).status().unwrap().success());
        job.fences = serde_json::from_str::<Value>(&job.read("made.geojson")).unwrap()["features"]
            .as_array()
            .unwrap()
            .clone();
        job
    }

    pub fn source(&mut self) -> &mut Value {
        &mut self.spec["sources"][0]
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// It has 1 GiB and 2 min of CPU time.
    pub fn ebbway(&self, arguments: &str) -> Command {
        let mut command = Command::new("prlimit");
        command
            .args(["--data=1073741824", "--cpu=120"])
            .arg(&self.program)
            .args(arguments.split_whitespace())
            .current_dir(self.folder.path())
            .env("TMPDIR", self.folder.path());
        command
    }

    pub fn write_topology(&self) {
        let resource = |kind, spec| json!({"apiVersion": "ebbway.dev/v1alpha1", "kind": kind, "metadata": {"name": "test"}, "spec": spec});
        self.write(
            "job.yaml",
            format!(
                "{}\n---\n{}",
                resource("StreamTopology", &self.spec),
                resource("SdoPolicy", &self.policy)
            ),
        );
    }

    pub fn spawn(&self, flags: &str) -> Child {
        self.write_topology();
        self.write(
            "fences.geojson",
            json!({"type": "FeatureCollection", "features": self.fences}).to_string(),
        );
        self.write("rejected.jsonl", "");
        let mut command = self.ebbway(&format!(
            "run job.yaml --fences fences.geojson --stats stats.json --rejected rejected.jsonl {flags}"
        ));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn attempt(&self, flags: &str, stdin: &[u8]) -> Output {
        let mut child = self.spawn(flags);
        let mut pipe = child.stdin.take().unwrap();
        thread::scope(|scope| {
            scope.spawn(move || pipe.write_all(stdin));
            child.wait_with_output().unwrap()
        })
    }

    /// The message of a run that must fail.
    pub fn refusal(&self, flags: &str) -> String {
        let output = self.attempt(flags, b"");
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }

    /// Checks what holds for every run that succeeds.
    pub fn run_with(&self, flags: &str, stdin: &[u8]) -> Outcome {
        let output = self.attempt(flags, stdin);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let (events, rejected) =
            (json_lines(str::from_utf8(&output.stdout).unwrap()), json_lines(&self.read("rejected.jsonl")));
        let outcome =
            Outcome { events, rejected, stats: serde_json::from_str(&self.read("stats.json")).unwrap() };
        let sum = |group, names: &[&str]| names.iter().map(|name| outcome.count(group, name)).sum::<u64>();
        assert_eq!(
            sum("records", &["read"]),
            sum("records", &["processed", "duplicate", "late", "rejected"])
        );
        assert_eq!(sum("records", &["processed"]), sum("sdo", &["created", "hits", "misses"]));
        assert_eq!(sum("records", &["rejected"]), outcome.rejected.len() as u64);
        assert!(by_id(&outcome.events).windows(2).all(|pair| pair[0]["id"] != pair[1]["id"]), "ids repeat");
        outcome
    }

    pub fn run(&self, flags: &str) -> Outcome {
        self.run_with(flags, b"")
    }

    pub fn drive(&self, rows: &str, flags: &str) -> Outcome {
        self.write("cars.csv", format!("{HEADER}{rows}"));
        self.run(&format!("--input cars=cars.csv {flags}"))
    }
}

pub struct Outcome {
    pub events: Vec<Value>,
    pub rejected: Vec<Value>,
    pub stats: Value,
}

impl Outcome {
    pub fn count(&self, group: &str, name: &str) -> u64 {
        self.stats[group][name].as_u64().unwrap()
    }

    /// These fields of each event of one type.
    pub fn details(&self, kind: &str, fields: &[&str]) -> Value {
        let events = self.events.iter().filter(|event| event["type"] == kind);
        events.map(|event| Value::from_iter(fields.iter().map(|field| event[field].clone()))).collect()
    }

    /// Such as `enter depot 0, exit depot 30` or `start 10, end 20`.
    pub fn timeline(&self) -> String {
        let describe = |event: &Value| {
            let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
            let kind = event["type"].as_str().unwrap().rsplit('.').next().unwrap();
            let fence = event["fence"].as_str().map(|fence| format!(" {fence}")).unwrap_or_default();
            format!("{kind}{fence} {}", (time.as_millisecond() - START_S * 1000) as f64 / 1000.0)
        };
        self.events.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn by_id(events: &[Value]) -> Vec<Value> {
    let mut events = events.to_vec();
    events.sort_by(|a, b| a["id"].as_str().cmp(&b["id"].as_str()));
    events
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
