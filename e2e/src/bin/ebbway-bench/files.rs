//! The fence workload on a CSV file.

use std::{
    fs::{self, File},
    path::Path,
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

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    let (input, events) = (|rows| folder.join(format!("{rows}.csv")), folder.join("events.jsonl"));
    for rows in load.sizes() {
        Usage::of(&mut load.simulate(rows, folder)?, &input(rows))?;
        // Otherwise the kernel writes it out during the first measurements.
        File::open(input(rows))?.sync_all()?;
    }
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
    })?;
    Ok(load.sizes().into_iter().try_for_each(|rows| fs::remove_file(input(rows)))?)
}
