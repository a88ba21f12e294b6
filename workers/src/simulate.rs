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
use ebbway_simulator::{Fleet, Region, Report};
use ebbway_tables::Customs;
use tracing_subscriber::prelude::*;

use crate::service::{self, Deployment, SecretFolder};

#[derive(clap::Args)]
pub struct Arguments {
    /// The number of vehicles
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    vehicles: u32,
    /// The same seed gives the same fixes and fences
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The time of the first fixes; nights and rush hours are those of UTC
    #[arg(long, default_value = "2025-01-06T06:00:00Z")]
    start: jiff::Timestamp,
    /// Stops after this much simulated time [default: 1h, or no limit with --rows]
    #[arg(long)]
    duration: Option<Interval>,
    /// Stops after this many fixes
    #[arg(long)]
    rows: Option<usize>,
    /// The fields are id, time, lon, lat and speed
    #[arg(long, default_value = "csv")]
    format: Format,
    /// Writes the fixes here, not to standard output
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Writes the fixes to the Kafka topic of this topology's first source, in its format
    #[arg(long, value_name = "FILE", conflicts_with_all = ["output", "format"])]
    topology: Option<PathBuf>,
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
enum Format {
    Csv,
    Jsonl,
}

pub fn simulate(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let region = Region { seed: arguments.seed, cities: arguments.cities };
    if let Some(path) = &arguments.fences {
        write_to(Some(path), |out| write_fences(arguments, region, out))?;
    }
    let start = Timestamp::from_secs(arguments.start.as_second());
    let duration = arguments.duration.or(arguments.rows.is_none().then_some(Interval::from_secs(3600)));
    let end = duration.map_or(Timestamp::MAX, |duration| start + duration.0);
    let reports = Fleet::new(region, arguments.vehicles, start).take_while(|report| report.time < end);
    let reports = reports.take(arguments.rows.unwrap_or(usize::MAX));
    match &arguments.topology {
        Some(path) => service::run(publish(
            reports,
            &Deployment::load(path, &arguments.secrets, customs)?,
            arguments.rate,
        )),
        None => write_to(arguments.output.as_deref(), |out| write_fixes(reports, arguments.format, out)),
    }
}

async fn publish(
    reports: impl Iterator<Item = Report>,
    deployment: &Deployment,
    rate: Option<u32>,
) -> Result<()> {
    tracing_subscriber::registry().with(service::log_to_standard_error()).init();
    let topology = &deployment.file.manifest.topology;
    let source = &topology.sources[0];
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
    for (report, number) in reports.zip(0u64..) {
        if let Some(rate) = rate {
            tokio::time::sleep_until(started + Duration::from_secs_f64(number as f64 / f64::from(rate)))
                .await;
        }
        bytes.clear();
        encoder.write(&report, &mut bytes)?;
        publisher
            .send(Outgoing {
                topic,
                partition: None,
                key: Some(&format!("car-{}", report.vehicle)),
                bytes: &bytes,
            })
            .await?;
    }
    publisher.flush().await?;
    Ok(())
}

struct Encoder {
    format: Format,
    /// The last time, spelled out.
    time: (Timestamp, String),
}

impl Encoder {
    fn new(format: Format) -> Self {
        Self { format, time: (Timestamp::MIN, String::new()) }
    }

    fn write(&mut self, report: &Report, out: &mut impl Write) -> io::Result<()> {
        if report.time != self.time.0 {
            self.time = (report.time, report.time.to_string());
        }
        let (Report { vehicle, point: Point { lon, lat }, speed_kmh, .. }, time) = (report, &self.time.1);
        match self.format {
            Format::Csv => write!(out, "car-{vehicle},{time},{lon:.6},{lat:.6},{speed_kmh:.1}"),
            Format::Jsonl => write!(
                out,
                r#"{{"id":"car-{vehicle}","time":"{time}","lon":{lon:.6},"lat":{lat:.6},"speed":{speed_kmh:.1}}}"#
            ),
        }
    }
}

type Out = BufWriter<Box<dyn Write>>;

fn write_to(path: Option<&Path>, write: impl FnOnce(&mut Out) -> io::Result<()>) -> Result<()> {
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

fn write_fixes(reports: impl Iterator<Item = Report>, format: Format, out: &mut Out) -> io::Result<()> {
    if format == Format::Csv {
        writeln!(out, "id,time,lon,lat,speed")?;
    }
    let mut encoder = Encoder::new(format);
    reports.into_iter().try_for_each(|report| encoder.write(&report, out).and_then(|()| writeln!(out)))
}

fn write_fences(arguments: &Arguments, region: Region, out: &mut Out) -> io::Result<()> {
    write!(out, r#"{{"type":"FeatureCollection","features":["#)?;
    for number in 0..if arguments.personal { arguments.vehicles } else { arguments.cities } {
        let (properties, ring) = match arguments.personal {
            true => (
                format!(r#""name":"home","vehicles":["car-{number}"]"#),
                region.personal_fence(number, arguments.edges),
            ),
            false => (format!(r#""name":"city-{number}""#), region.city_limits(number, arguments.edges)),
        };
        let ring = ring
            .iter()
            .map(|Point { lon, lat }| format!("[{lon:.6},{lat:.6}]"))
            .collect::<Vec<_>>()
            .join(",");
        writeln!(out, "{}", if number == 0 { "" } else { "," })?;
        write!(
            out,
            r#"{{"type":"Feature","properties":{{{properties}}},"geometry":{{"type":"Polygon","coordinates":[[{ring}]]}}}}"#
        )?;
    }
    writeln!(out, "\n]}}")
}
