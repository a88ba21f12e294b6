//! `ebbway demo`: a made-up fleet and plant, the gateway, the history and the console, in one process.

use std::{io::Write, iter::Peekable, net::SocketAddr, process::ExitCode, thread, time::Duration};

use anyhow::{Context, Result};
use ebbway_geo::Point;
use ebbway_local::{
    TopologyFile,
    run::{self, Delivery, Inlet, InputArgument},
    text, wall_time_before,
};
use ebbway_records::Timestamp;
use ebbway_simulator::{Fleet, Plant, Region, Report};
use ebbway_tables::Customs;
use futures::executor::block_on;

use crate::{
    api,
    gateway::{Door, Entry},
    run::{Host, Options},
    simulate::{self, Encoder, Format, Record, terminals},
};

const TOPOLOGY: &str = include_str!("../../examples/demo.yaml");
const REGION: Region = Region { seed: 1, cities: 4 };
const MACHINES: u32 = 8;
/// Whatever the hour is, the fleet's is that of the afternoon's traffic.
const AFTERNOON: Timestamp = Timestamp::from_secs(1_736_179_200);
/// It starts with so much history, so that there are tracks and charts to see.
const PAST: Duration = Duration::from_secs(30 * 60);
const STEP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to serve the console, on loopback
    #[arg(long, value_name = "ADDRESS", default_value = api::DEFAULT_ADDRESS)]
    api: SocketAddr,
    /// About a third of them are on the road, each with a connection of its own
    #[arg(long, default_value_t = 1500, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    vehicles: u32,
    /// The URL of a MapLibre style, for the base map [default: none]
    #[arg(long, value_name = "URL")]
    map_style: Option<String>,
}

pub fn demo(arguments: &Arguments, customs: &Customs) -> Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let [path, fences] = ["demo.yaml", "cities.geojson"].map(|name| folder.path().join(name));
    std::fs::write(&path, TOPOLOGY)?;
    simulate::write_to(Some(&fences), |out| simulate::write_fences(REGION, None, 120, out))?;
    let mut file = TopologyFile::load(&path, customs)?;
    file.manifest.topology.api.get_or_insert_default().map_style.clone_from(&arguments.map_style);
    let rejected = Some(folder.path().join("rejected.jsonl"));
    let common =
        run::Arguments { input: vec![InputArgument::of_inlet("readings")], rejected, ..Default::default() };
    let options = Options { fences: vec![fences], api: Some(arguments.api), ..Options::default() };
    let mut host = Host::new(&common, &file, None, &options)?;
    host.run.is_quiet = true;
    let listener = host
        .listen(&Door { terminals: Some(([127, 0, 0, 1], 0).into()) })?
        .context("the demo has no terminals")?;
    let (url, (history, inbox)) =
        host.serve()?.zip(host.history.clone()).context("the demo has no console")?;
    let (mut cars, mut machines) =
        host.run.inlet(0)?.zip(host.run.inlet(1)?).context("the demo lacks a source")?;

    let numbers = Vec::from_iter(
        (0..arguments.vehicles).map(|vehicle| (terminals::number(vehicle), terminals::plate(vehicle))),
    );
    block_on(
        listener.change_roster(numbers.iter().map(|&(terminal, _)| Entry::Enrol { terminal }).collect()),
    )?;
    let keys = Vec::from_iter(numbers.iter().map(|(terminal, _)| terminal.to_string()));
    block_on(
        history.name(keys.iter().zip(&numbers).map(|(key, (_, plate))| (key.as_str(), Some(plate.as_str())))),
    )?;

    let (start, vehicles) = (Timestamp::from_secs(wall_time_before(PAST).0 / 1_000_000), arguments.vehicles);
    thread::spawn(move || {
        let shift =
            move |report: Report| Report { time: Timestamp(report.time.0 - AFTERNOON.0 + start.0), ..report };
        let mut fixes = Fleet::new(REGION, vehicles, AFTERNOON).map(shift).map(Position).peekable();
        let (mut readings, mut reached) = (Plant::new(1, MACHINES, None, start).peekable(), start);
        while reached < wall_time_before(Duration::ZERO) {
            reached = reached + STEP;
            deliver(&mut cars, &mut fixes, reached).and(deliver(&mut machines, &mut readings, reached))?;
        }
        inbox.sync()?;
        text::tell(format_args!("the console is at {url}\nCtrl-C ends the demo, and nothing of it stays"));
        let deliveries = cars.deliveries;
        thread::spawn(move || {
            let error = terminals::drive(fixes.map(|fix| fix.0), &listener.address.to_string()).err()?;
            let source = std::io::Error::other(format!("{error:#}"));
            deliveries
                .send(Delivery::Failure(ebbway_files::Error::Read {
                    input: "the simulated terminals".into(),
                    source,
                }))
                .ok()
        });
        while deliver(&mut machines, &mut readings, wall_time_before(Duration::ZERO)).is_some() {
            thread::sleep(STEP);
        }
        Some(())
    });
    host.perform()
}

/// `None` once the run has ended.
fn deliver(
    inlet: &mut Inlet,
    records: &mut Peekable<impl Iterator<Item = impl Record>>,
    until: Timestamp,
) -> Option<()> {
    let (mut text, mut encoder) = (Vec::new(), Encoder::new(Format::Jsonl));
    while let Some(record) = records.next_if(|record| record.time() < until) {
        record.write(&mut encoder, &mut text).and_then(|()| writeln!(text)).ok()?;
    }
    let delivery = inlet.decode(&text);
    inlet.deliveries.send(delivery).ok()
}

/// A fix of the past, as the gateway would have recorded it.
struct Position(Report);

impl Record for Position {
    const HEADER: &str = Report::HEADER;

    fn key(&self) -> String {
        terminals::number(self.0.vehicle).to_string()
    }

    fn time(&self) -> Timestamp {
        self.0.time
    }

    fn write(&self, _: &mut Encoder, out: &mut impl Write) -> std::io::Result<()> {
        let (Report { time, point: Point { lon, lat }, speed_kmh, .. }, key) = (self.0, self.key());
        write!(
            out,
            r#"{{"id":"{key}","time":"{time}","lon":{lon:.6},"lat":{lat:.6},"speed":{speed_kmh:.1},"ignition":true}}"#
        )
    }
}
