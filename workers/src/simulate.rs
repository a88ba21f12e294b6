use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{ValueEnum, value_parser};
use ebbway_crds::Interval;
use ebbway_geo::Point;
use ebbway_records::Timestamp;
use ebbway_simulator::{Fleet, Region, Report};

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

pub fn simulate(arguments: &Arguments) -> Result<()> {
    let region = Region { seed: arguments.seed, cities: arguments.cities };
    if let Some(path) = &arguments.fences {
        write_to(Some(path), |out| write_fences(arguments, region, out))?;
    }
    let start = Timestamp::from_secs(arguments.start.as_second());
    let duration = arguments.duration.or(arguments.rows.is_none().then_some(Interval::from_secs(3600)));
    let end = duration.map_or(Timestamp::MAX, |duration| start + duration.0);
    let reports = Fleet::new(region, arguments.vehicles, start).take_while(|report| report.time < end);
    write_to(arguments.output.as_deref(), |out| {
        write_fixes(reports.take(arguments.rows.unwrap_or(usize::MAX)), arguments.format, out)
    })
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
    let (mut written, mut time) = (Timestamp::MIN, String::new());
    for Report { vehicle, time: now, point: Point { lon, lat }, speed_kmh } in reports {
        if now != written {
            (written, time) = (now, now.to_string());
        }
        match format {
            Format::Csv => writeln!(out, "car-{vehicle},{time},{lon:.6},{lat:.6},{speed_kmh:.1}")?,
            Format::Jsonl => {
                writeln!(
                    out,
                    r#"{{"id":"car-{vehicle}","time":"{time}","lon":{lon:.6},"lat":{lat:.6},"speed":{speed_kmh:.1}}}"#
                )?;
            }
        }
    }
    Ok(())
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
