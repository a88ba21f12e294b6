use std::{fs, process::Stdio};

use crate::harness::*;

fn with_example(name: &str) -> Job {
    let job = Job::new(&[]);
    fs::copy(repository("examples").join(name), job.path("example.yaml")).unwrap();
    job
}

#[test]
fn every_example_passes_check() {
    for entry in fs::read_dir(repository("examples")).unwrap() {
        let output = with_example(entry.unwrap().file_name().to_str().unwrap())
            .ebbway("check example.yaml")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
fn the_examples_find_events_in_a_simulated_fleet() {
    for (example, format, flags, kinds) in [
        ("fleet.yaml", "csv", "--fences cities.geojson", &["fence.enter", "fence.exit", "overspeed.end"][..]),
        ("depot.yaml", "jsonl", "", &["fence.enter", "fence.cross", "\"limit\":40", "ring-road"]),
    ] {
        let job = with_example(example);
        assert!(job.ebbway("simulate --rows 0 --fences cities.geojson").output().unwrap().status.success());
        let mut simulate = job
            .ebbway(&format!("simulate --duration 3h --format {format}"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let run = job
            .ebbway(&format!("run example.yaml --input cars=- {flags}"))
            .stdin(simulate.stdout.take().unwrap())
            .output()
            .unwrap();
        assert!(
            simulate.wait().unwrap().success() && run.status.success(),
            "{}",
            String::from_utf8_lossy(&run.stderr)
        );
        assert!(kinds.iter().all(|kind| str::from_utf8(&run.stdout).unwrap().contains(kind)), "{example}");
    }
}

#[test]
fn check_shows_a_mistake_with_its_line_and_a_suggestion() {
    let job = with_example("depot.yaml");
    let right = job.read("example.yaml");
    for (from, to, says) in [
        ("dwell: 60s", "dwel: 60s", ["line 17", "did you mean `dwell`?"]),
        ("radius: 2000, ", "", ["line 20", "fence \"depot\": a Point needs the property `radius`"]),
        ("configMap: roads", "configMap: rods", ["line 24", "no ConfigMap `rods`"]),
    ] {
        job.write("example.yaml", right.replace(from, to));
        let output = job.ebbway("check example.yaml").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && says.iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
}
