//! Each format, stage and sink of `ebbway run` alone, and inputs that are unlike those of the other benchmarks.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ebbway_e2e::{
    measure::Usage,
    server::{command, output},
    terminal,
};
use ebbway_jt808::message::POSITION;
use serde_json::{Value, json};

use crate::{Load, ebbway, report};

const CSV: &str = "format: csv, key: id, time: {field: time}, position: {lat: lat, lon: lon, speed: speed}";
const ZONES: &str = "input: cars, geofence: {}";
const CITIES: &str = "--fences=fences.geojson";

/// A run on data from elsewhere.
#[derive(clap::Args)]
pub struct OwnData {
    /// The YAML file with the StreamTopology
    topology: PathBuf,
    /// Options of `ebbway run`, such as `--input SOURCE=PATH` and `--fences PATH`
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<String>,
}

struct Case {
    name: &'static str,
    input: &'static str,
    source: String,
    stage: &'static str,
    policy: &'static str,
    flags: String,
}

fn cases() -> Vec<Case> {
    let plain = |name| Case {
        name,
        input: "csv",
        source: CSV.into(),
        stage: ZONES,
        policy: "",
        flags: CITIES.into(),
    };
    let format = |name, input, source: String| Case { input, source, ..plain(name) };
    let stage = |name, stage| Case { stage, ..plain(name) };
    let flags = |name, flags: &str| Case { flags: format!("{CITIES} {flags}"), ..plain(name) };
    let fences = |name, file: &str| Case { flags: format!("--fences={file}.geojson"), ..plain(name) };
    vec![
        plain("CSV"),
        format("Gzipped", "csv.gz", CSV.into()),
        format(
            "A German spreadsheet's CSV",
            "german",
            CSV.replace("field: time", "field: time, zone: Europe/Berlin, dateOrder: dayFirst"),
        ),
        format("JSON Lines", "jsonl", CSV.replace("csv", "jsonl")),
        format("NMEA", "nmea", "format: nmea".into()),
        format("JT/T 808 in hexadecimal", "jt808", "format: jt808".into()),
        format("Shuffled", "shuffled", CSV.into()),
        format("Half of the rows from one key", "skewed", CSV.into()),
        fences("90,000 small fences", "small"),
        fences("One fence of a million edges", "huge"),
        fences("A fence for each vehicle", "own"),
        stage("`overspeed`", "input: cars, overspeed: {limit: 80}"),
        stage("`trips`", "input: cars, trips: {stops: true, slow: {}}"),
        stage("`fatigue`", "input: cars, fatigue: {daily: 8h}"),
        stage("`harsh`", "input: cars, harsh: {}"),
        stage("`route`", "input: cars, route: {fences: [city-0, city-1]}"),
        stage("`threshold`", "input: cars, threshold: {bands: [{field: speed, max: 80}], silence: 10m}"),
        stage(
            "Distinct keys in a window",
            "query: {sql: SELECT count(DISTINCT id) FROM cars, window: {size: 10m, slide: 1m}}",
        ),
        stage(
            "The top ten in a window",
            "query: {sql: 'SELECT id, max(speed) FROM cars GROUP BY id ORDER BY 2 DESC LIMIT 10', window: {size: 1m}}",
        ),
        flags("`--state`", "--state=out/state"),
        Case { policy: "expiry: 1s", ..plain("Every fix a miss") },
        flags("The history in SQLite", "--history=out/history.sqlite"),
        flags("The archive", "--archive=out/raw"),
    ]
}

/// Writes the simulated fixes again in another form.
fn rewrite(
    folder: &Path,
    name: &str,
    header: &str,
    mut line: impl FnMut(u64, [&str; 5]) -> Result<String>,
) -> Result<()> {
    let mut out = BufWriter::new(File::create(folder.join(name))?);
    out.write_all(header.as_bytes())?;
    for (row, number) in BufReader::new(File::open(folder.join("csv"))?).lines().skip(1).zip(0..) {
        writeln!(
            out,
            "{}",
            line(number, Vec::from_iter(row?.split(',')).try_into().ok().context("a fix has five fields")?)?
        )?;
    }
    Ok(out.flush()?)
}

fn write_inputs(load: Load, rows: u64, folder: &Path) -> Result<()> {
    const HEADER: &str = "id,time,lon,lat,speed\n";
    output(load.simulate(rows, folder)?.arg("--output=csv"))?;
    output(load.fleet(rows, folder)?.args(["--format=jsonl", "--output=jsonl"]))?;
    output(command(folder, "sh -c").arg(
        "gzip -1 <csv >csv.gz && { head -1 csv; tail -n +2 csv | shuf --random-source=jsonl; } >shuffled",
    ))?;
    let start: jiff::Timestamp = "2025-01-06T06:00:00Z".parse()?;
    rewrite(folder, "german", &HEADER.replace(',', ";"), |_, [id, time, rest @ ..]| {
        let time = time.parse::<jiff::Timestamp>()?.strftime("%d.%m.%Y %H:%M:%S");
        Ok(format!("\"{id}\";{time};{}\r", rest.join(";").replace('.', ",")))
    })?;
    // Rows of the same second are a microsecond apart, so the busy key has no duplicates and the file stays sorted.
    let mut last = (String::new(), 0);
    rewrite(folder, "skewed", HEADER, |number, [id, time, rest @ ..]| {
        last = (time.into(), if last.0 == time { last.1 + 1 } else { 0 });
        let time = time.parse::<jiff::Timestamp>()? + jiff::SignedDuration::from_micros(last.1);
        Ok(if number % 2 == 0 {
            format!("{id},{time},{}", rest.join(","))
        } else {
            format!("busy,{time},117.0,30.0,0")
        })
    })?;
    rewrite(folder, "nmea", "", |number, _| {
        let time = start + jiff::SignedDuration::from_secs(number as i64);
        let minutes = 30.0 + 29.0 * (number as f64 / 3000.0).sin();
        let body = format!(
            "GPRMC,{},A,3000.0000,N,117{minutes:07.4},E,30.0,90.0,{},,",
            time.strftime("%H%M%S"),
            time.strftime("%d%m%y")
        );
        Ok(format!("${body}*{:02X}", body.bytes().fold(0, |sum, byte| sum ^ byte)))
    })?;
    rewrite(folder, "jt808", "", |_, [id, time, lon, lat, speed]| {
        let fix = terminal::fix(
            time.parse::<jiff::Timestamp>()?.as_second(),
            [lon.parse()?, lat.parse()?],
            speed.parse::<f64>()? as u16,
        );
        Ok(hex::encode(terminal::frame(
            id.trim_start_matches("car-").parse()?,
            POSITION,
            0,
            &terminal::position(&fix),
        )))
    })
}

fn write_fences(load: Load, folder: &Path) -> Result<()> {
    output(load.fleet(0, folder)?.args(["--personal", "--fences=own.geojson"]))?;
    output(load.fleet(0, folder)?.args(["--cities=1", "--edges=1000000", "--fences=huge.geojson"]))?;
    output(&mut load.simulate(0, folder)?)?;
    // Squares of 100 m, 500 m apart, around a corner of each of ten cities' limits.
    let cities: Value = serde_json::from_slice(&fs::read(folder.join("fences.geojson"))?)?;
    let mut out = BufWriter::new(File::create(folder.join("small.geojson"))?);
    for number in 0..90_000 {
        let corner = &cities["features"][number % 10]["geometry"]["coordinates"][0][0];
        let [lon, lat]: [f64; 2] = serde_json::from_value(corner.clone())?;
        let (lon, lat) = (
            lon + 0.005 * ((number / 10 % 100) as f64 - 70.0),
            lat + 0.005 * ((number / 1000) as f64 - 45.0),
        );
        let ring = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]
            .map(|[east, north]| [lon + east / 1000.0, lat + north / 1000.0]);
        writeln!(
            out,
            "{}",
            json!({"type": "Feature", "id": number, "geometry": {"type": "Polygon", "coordinates": [ring]}})
        )?;
    }
    Ok(out.flush()?)
}

fn run(Case { name, input, source, stage, policy, flags }: &Case, folder: &Path) -> Result<Usage> {
    let head = "apiVersion: ebbway.dev/v1alpha1\nmetadata: {name: bench}\nkind:";
    let spec =
        format!("sdoPolicy: bench, sources: [{{name: cars, {source}}}], stages: [{{name: stage, {stage}}}]");
    fs::write(
        folder.join("topology.yaml"),
        format!("{head} StreamTopology\nspec: {{{spec}}}\n---\n{head} SdoPolicy\nspec: {{{policy}}}"),
    )?;
    fs::create_dir(folder.join("out"))?;
    let arguments = format!("run topology.yaml --input=cars={input} --stats=stats.json {flags}");
    let usage = Usage::quiet(ebbway(folder)?.args(arguments.split(' ')), &folder.join("log"))?;
    let records = report::stats(folder)?["records"].take();
    anyhow::ensure!(records["processed"] == records["read"], "{name}: {records}");
    Ok(fs::remove_dir_all(folder.join("out")).map(|()| usage)?)
}

pub fn measure(load: Load, folder: &Path) -> Result<()> {
    let (load, sizes, cases) =
        (Load { seed: load.seed + 100, ..load }, [1000, load.rows / 40, load.rows / 4], cases());
    let mut columns = Vec::new();
    write_fences(load, folder)?;
    for rows in sizes {
        write_inputs(load, rows, folder)?;
        let median = |case| {
            Ok(Usage::median(&(0..load.rounds).map(|_| run(case, folder)).collect::<Result<Vec<_>>>()?))
        };
        columns.push(cases.iter().map(median).collect::<Result<Vec<_>>>()?);
    }
    let [few, some, many] = sizes;
    println!(
        "\n| | {few} rows | CPU time for {some} | For {many} | Peak RSS for {some} | For {many} |\n|---|--:|--:|--:|--:|--:|"
    );
    for (index, Case { name, .. }) in cases.iter().enumerate() {
        let [few, some, many] = [0, 1, 2].map(|size| columns[size][index]);
        let (start_ms, times) = (1000.0 * few.wall_s, format!("{:.2} s | {:.2} s", some.cpu_s, many.cpu_s));
        println!(
            "| {name} | {start_ms:.0} ms | {times} | {:.0} MiB | {:.0} MiB |",
            some.peak_mib, many.peak_mib
        );
    }
    Ok(())
}

pub fn measure_own(OwnData { topology, options }: &OwnData, load: Load, folder: &Path) -> Result<()> {
    // The caller's paths are relative to where it is.
    let mut command = ebbway(Path::new("."))?;
    command.arg("run").arg(topology).args(options);
    command
        .arg("--stats")
        .arg(folder.join("stats.json"))
        .arg("--rejected")
        .arg(folder.join("rejected.jsonl"));
    let runs = (0..load.rounds).map(|_| Usage::quiet(&mut command, &folder.join("log")));
    let Usage { cpu_s, wall_s, peak_mib } = Usage::median(&runs.collect::<Result<Vec<_>>>()?);
    let stats = report::stats(folder)?;
    let count = |group: &str, name: &str| stats[group][name].as_f64().unwrap_or(0.0);
    let (read, hits) = (count("records", "read"), count("sdo", "hits"));
    let (hit_rate, rejected) =
        (100.0 * hits / (hits + count("sdo", "misses")), 100.0 * count("records", "rejected") / read);
    println!(
        "\n| | Records | Wall time | CPU time | Peak RSS | Hit rate | Rejected |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    println!(
        "| {} | {read} | {wall_s:.2} s | {cpu_s:.2} s | {peak_mib:.1} MiB | {hit_rate:.2}% | {rejected:.2}% |",
        topology.file_stem().unwrap_or_default().display()
    );
    Ok(())
}
