//! The fence workload on a CSV file.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
};

use anyhow::Result;
use ebbway_e2e::{measure::Usage, repository};

use crate::{
    Load, TUNED_JAVA, ebbway, peer,
    report::{self, Digest},
};

enum Contender {
    Flink { java_options: &'static [&'static str] },
    Ebbway { order: &'static str },
}

const CONTENDERS: [(&str, Contender); 4] = [
    ("Flink", Contender::Flink { java_options: TUNED_JAVA }),
    ("Flink, JVM defaults", Contender::Flink { java_options: &[] }),
    ("Ebbway, `--order arrival`", Contender::Ebbway { order: "arrival" }),
    ("Ebbway, `--order time`", Contender::Ebbway { order: "time" }),
];

const OTHER_STAGES: &str = "
    - {name: speeding, input: cars, overspeed: {limit: 80}}
    - {name: trips, input: cars, trips: {stops: true, slow: {}}}
    - {name: tired, input: cars, fatigue: {daily: 8h}}
    - {name: driving, input: cars, harsh: {}}
    - {name: detours, input: cars, route: {}}
";

fn write_inputs(load: Load, folder: &Path) -> Result<()> {
    load.sizes().into_iter().try_for_each(|rows| write_input(&mut load.simulate(rows, folder)?, rows, folder))
}

/// Writes `ROWS.csv`.
pub fn write_input(simulate: &mut Command, rows: u64, folder: &Path) -> Result<()> {
    let path = folder.join(format!("{rows}.csv"));
    Usage::of(simulate, &path)?;
    // Otherwise the kernel writes it out during the first measurements.
    Ok(File::open(path)?.sync_all()?)
}

pub fn compare_stages(load: Load, folder: &Path) -> Result<()> {
    let fences = fs::read_to_string(repository("e2e/fences.yaml"))?;
    let measure = |more: &&str, rows| {
        fs::write(folder.join("stages.yaml"), format!("{fences}{more}"))?;
        let arguments =
            format!("run stages.yaml --order arrival --fences fences.geojson --input cars={rows}.csv");
        Ok((Usage::quiet(ebbway(folder)?.args(arguments.split(' ')), &folder.join("log"))?, None))
    };
    write_inputs(load, folder)?;
    report::compare("Stages", load, &[("`geofence`", ""), ("All stages of fixes", OTHER_STAGES)], measure)
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    write_inputs(load, folder)?;
    let (input, events) = (|rows| folder.join(format!("{rows}.csv")), folder.join("events.jsonl"));
    report::compare("From a file", load, &CONTENDERS, |contender, rows| {
        let mut command;
        match contender {
            Contender::Flink { java_options } => {
                command = peer("FenceJob", java_options, folder)?;
                command.arg(input(rows)).arg("fences.geojson");
            }
            Contender::Ebbway { order } => {
                command = ebbway(folder)?;
                command.arg("run").arg(repository("e2e/fences.yaml"));
                command.args([
                    "--order",
                    order,
                    "--fences=fences.geojson",
                    &format!("--input=cars={rows}.csv"),
                ]);
            }
        }
        Ok((Usage::of(&mut command, &events)?, Some(Digest::of_file(&events, report::fence_identity)?)))
    })
}
