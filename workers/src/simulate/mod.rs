//! `ebbway simulate`: made-up records, to a file, a topic or a gateway.

pub mod terminals;

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};
use ebbway_crds::Interval;
use ebbway_geo::Point;
use ebbway_kafka::Outgoing;
use ebbway_records::Timestamp;
use ebbway_simulator::{Fleet, Plant, Reading, Region, Report, Rota};
use ebbway_tables::Customs;

use crate::service::{self, Deployment, SecretFolder};

const DEFAULT_START_S: i64 = 1_736_143_200;

#[derive(clap::Args)]
pub struct Arguments {
    /// The number of vehicles
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    vehicles: u32,
    /// Writes the readings of so many machines, in place of the fixes of vehicles
    #[arg(long, conflicts_with_all = ["vehicles", "fences"], value_parser = value_parser!(u32).range(1..=100_000_000))]
    machines: Option<u32>,
    /// The readings in each simulated second, of all machines together [default: 3 for each]
    #[arg(long, requires = "machines", value_parser = value_parser!(u32).range(1..))]
    readings: Option<u32>,
    /// From 22:00 to 06:00 vehicles report only every so many seconds, and up to 3 more
    #[arg(long, value_name = "SECONDS", conflicts_with = "machines", value_parser = value_parser!(u32).range(1..=600))]
    night_period: Option<u32>,
    /// Keeps so many on the road at all hours; each vehicle first reports once, in the day before the start
    #[arg(long, value_name = "VEHICLES", conflicts_with_all = ["machines", "night_period", "terminals"], value_parser = value_parser!(u32).range(1..))]
    on_the_road: Option<u32>,
    /// The same seed gives the same fixes and fences
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The time of the first fixes; nights and rush hours are those of UTC [default: 2025-01-06T06:00:00Z, or now for terminals]
    #[arg(long)]
    start: Option<jiff::Timestamp>,
    /// Stops after this much simulated time [default: 1h, or no limit with --rows]
    #[arg(long)]
    duration: Option<Interval>,
    /// Stops after this many fixes
    #[arg(long)]
    rows: Option<usize>,
    /// The fields are id, time, lon, lat and speed; for machines id, time, kind and value
    #[arg(long, default_value = "csv")]
    format: Format,
    /// Writes the fixes here, not to standard output
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Writes the fixes to the Kafka topic of this topology's first source of that kind, in its format
    #[arg(long, value_name = "FILE", conflicts_with_all = ["output", "format"])]
    topology: Option<PathBuf>,
    /// Acts as JT/T 808 terminals, numbered from 13900000000, that report to this gateway and print the texts they get
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = ["output", "format", "topology", "machines"])]
    terminals: Option<String>,
    /// Sends at most this many fixes a second to Kafka
    #[arg(long, requires = "topology", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    #[command(flatten)]
    secrets: SecretFolder,
    /// Writes fences here, as GeoJSON: the limits of each city, for all vehicles
    #[arg(long, value_name = "PATH")]
    fences: Option<PathBuf>,
    /// Gives each vehicle a fence of its own, in place of the cities' limits
    #[arg(long, requires = "fences")]
    personal: bool,
    /// The number of cities that the vehicles live in
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..=1_000_000))]
    cities: u32,
    /// The number of edges of each fence
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u32).range(3..=10_000_000))]
    edges: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Csv,
    Jsonl,
}

pub fn simulate(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let region = Region { seed: arguments.seed, cities: arguments.cities };
    if let Some(path) = &arguments.fences {
        write_to(Some(path), |out| {
            write_fences(region, arguments.personal.then_some(arguments.vehicles), arguments.edges, out)
        })?;
    }
    let start = arguments.start.or(arguments.terminals.as_ref().map(|_| jiff::Timestamp::now()));
    let start = Timestamp::from_secs(start.map_or(DEFAULT_START_S, |start| start.as_second()));
    let fleet = || {
        within(
            Fleet::new(region, arguments.vehicles, start).slower_at_night(arguments.night_period),
            start,
            arguments,
        )
    };
    match (arguments.machines, &arguments.terminals) {
        (Some(machines), _) => deliver(
            within(Plant::new(arguments.seed, machines, arguments.readings, start), start, arguments),
            arguments,
            customs,
        ),
        (None, Some(gateway)) => terminals::drive(fleet(), gateway),
        (None, None) => match arguments.on_the_road {
            Some(count) => deliver(
                within(Rota::new(region, arguments.vehicles, count, start), start, arguments),
                arguments,
                customs,
            ),
            None => deliver(fleet(), arguments, customs),
        },
    }
}

fn within<R: Record>(
    records: impl Iterator<Item = R>,
    start: Timestamp,
    arguments: &Arguments,
) -> impl Iterator<Item = R> {
    let duration = arguments.duration.or(arguments.rows.is_none().then_some(Interval::from_secs(3600)));
    let end = duration.map_or(Timestamp::MAX, |duration| start + duration.0);
    records.take_while(move |record| record.time() < end).take(arguments.rows.unwrap_or(usize::MAX))
}

fn deliver(
    records: impl Iterator<Item = impl Record>,
    arguments: &Arguments,
    customs: &Customs,
) -> Result<()> {
    match &arguments.topology {
        Some(path) => service::run(publish(
            records,
            &Deployment::load(path, &arguments.secrets, customs)?,
            arguments.rate,
        )),
        None => write_to(arguments.output.as_deref(), |out| write_records(records, arguments.format, out)),
    }
}

async fn publish<R: Record>(
    records: impl Iterator<Item = R>,
    deployment: &Deployment,
    rate: Option<u32>,
) -> Result<()> {
    service::start_logging();
    let topology = &deployment.file.manifest.topology;
    let is_fitting = |source: &&ebbway_crds::Source| {
        source.position.is_some() == R::HEADER.contains("lat") && source.terminals.is_none()
    };
    let source = topology.sources.iter().find(is_fitting).unwrap_or(&topology.sources[0]);
    let topic = &source
        .kafka
        .as_ref()
        .with_context(|| format!("source `{}` has no `kafka` topic", source.name))?
        .topic;
    deployment.ensure_topic(topic, topology.partitions).await?;
    let mut encoder =
        Encoder::new(if source.format == ebbway_crds::Format::Csv { Format::Csv } else { Format::Jsonl });
    let (mut publisher, mut bytes, started) =
        (deployment.cluster.publisher(), Vec::new(), tokio::time::Instant::now());
    for (record, number) in records.zip(0u64..) {
        if let Some(rate) = rate {
            tokio::time::sleep_until(started + Duration::from_secs_f64(number as f64 / f64::from(rate)))
                .await;
        }
        bytes.clear();
        record.write(&mut encoder, &mut bytes)?;
        publisher.send(Outgoing { topic, partition: None, key: Some(&record.key()), bytes: &bytes }).await?;
    }
    publisher.flush().await?;
    Ok(())
}

pub struct Encoder {
    format: Format,
    /// The last time, spelled out.
    time: (Timestamp, String),
}

impl Encoder {
    pub fn new(format: Format) -> Self {
        Self { format, time: (Timestamp::MIN, String::new()) }
    }
}

pub trait Record {
    const HEADER: &str;
    fn key(&self) -> String;
    fn time(&self) -> Timestamp;
    fn write(&self, encoder: &mut Encoder, out: &mut impl Write) -> io::Result<()>;
}

impl Record for Reading {
    const HEADER: &str = "id,time,kind,value";

    fn key(&self) -> String {
        format!("machine-{}", self.machine)
    }

    fn time(&self) -> Timestamp {
        self.time
    }

    fn write(&self, encoder: &mut Encoder, out: &mut impl Write) -> io::Result<()> {
        let (Self { machine, kind, value, .. }, time) = (self, self.time.0 / 1000);
        match encoder.format {
            Format::Csv => write!(out, "machine-{machine},{time},{kind},{value:.2}"),
            Format::Jsonl => write!(
                out,
                r#"{{"id":"machine-{machine}","time":{time},"kind":"{kind}","value":{value:.2}}}"#
            ),
        }
    }
}

impl Record for Report {
    const HEADER: &str = "id,time,lon,lat,speed";

    fn key(&self) -> String {
        format!("car-{}", self.vehicle)
    }

    fn time(&self) -> Timestamp {
        self.time
    }

    fn write(&self, encoder: &mut Encoder, out: &mut impl Write) -> io::Result<()> {
        if self.time != encoder.time.0 {
            encoder.time = (self.time, self.time.to_string());
        }
        let (Self { vehicle, point: Point { lon, lat }, speed_kmh, .. }, time) = (self, &encoder.time.1);
        match encoder.format {
            Format::Csv => write!(out, "car-{vehicle},{time},{lon:.6},{lat:.6},{speed_kmh:.1}"),
            Format::Jsonl => write!(
                out,
                r#"{{"id":"car-{vehicle}","time":"{time}","lon":{lon:.6},"lat":{lat:.6},"speed":{speed_kmh:.1}}}"#
            ),
        }
    }
}

type Out = BufWriter<Box<dyn Write>>;

pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut Out) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let sink: Box<dyn Write> = match path {
            Some(path) => Box::new(File::create(path)?),
            None => Box::new(io::stdout().lock()),
        };
        let mut out = BufWriter::with_capacity(64 << 10, sink);
        write(&mut out)?;
        out.flush()
    };
    attempt().with_context(|| {
        format!("cannot write to {}", path.unwrap_or(Path::new("standard output")).display())
    })
}

fn write_records<R: Record>(
    mut records: impl Iterator<Item = R>,
    format: Format,
    out: &mut Out,
) -> io::Result<()> {
    if format == Format::Csv {
        writeln!(out, "{}", R::HEADER)?;
    }
    let mut encoder = Encoder::new(format);
    records.try_for_each(|record| record.write(&mut encoder, out).and_then(|()| writeln!(out)))
}

/// One for each of `vehicles`, or else for each city.
pub fn write_fences(region: Region, vehicles: Option<u32>, edges: u32, out: &mut Out) -> io::Result<()> {
    write!(out, r#"{{"type":"FeatureCollection","features":["#)?;
    for number in 0..vehicles.unwrap_or(region.cities) {
        let (properties, ring) = match vehicles.is_some() {
            true => (
                format!(r#""name":"home-{number}","vehicles":["car-{number}"]"#),
                region.personal_fence(number, edges),
            ),
            false => (format!(r#""name":"city-{number}""#), region.city_limits(number, edges)),
        };
        writeln!(out, "{}", if number == 0 { "" } else { "," })?;
        write!(
            out,
            r#"{{"type":"Feature","properties":{{{properties}}},"geometry":{{"type":"Polygon","coordinates":["#
        )?;
        serde_json::to_writer(
            &mut *out,
            &Vec::from_iter(
                ring.iter().map(|point| [point.lon, point.lat].map(|degrees| (degrees * 1e6).round() / 1e6)),
            ),
        )?;
        write!(out, "]}}}}")?;
    }
    writeln!(out, "\n]}}")
}
