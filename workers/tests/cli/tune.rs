use serde_json::{Value, json};

use crate::harness::*;

/// `a` reports each 10 s for an hour, with one repeat. `b` reports ten times, 100 s apart, and again after 28 days.
fn job() -> Job {
    let job = Job::overspeed(json!({"limit": 80}));
    let fixes = (0..=360).chain([360]).map(|step| ("a", 10 * step));
    let fixes = fixes.chain((0..10).map(|step| ("b", 100 * step))).chain([("b", 28 * 86_400)]);
    let rows: String = fixes.map(|(key, second)| row(key, second, at(0.0, 0.0), 0.0)).collect();
    job.write("cars.csv", [HEADER, &rows].concat());
    job
}

fn tune(job: &Job, flags: &str) -> Result<String, String> {
    job.write_topology();
    let output = job.ebbway(&format!("tune job.yaml --input cars=cars.csv {flags}")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn expiry_s(job: &Job, flags: &str) -> f64 {
    let answer: Value = serde_json::from_str(&tune(job, &format!("--json {flags}")).unwrap()).unwrap();
    answer["expirySeconds"].as_f64().unwrap()
}

#[test]
fn the_target_comes_from_the_flags_or_else_from_the_policy() {
    let (mut job, delays) = (job(), "--hit-delay 1ms --miss-delay 101ms");
    assert!((100.0..103.2).contains(&expiry_s(&job, "")));
    assert!((10.0..10.4).contains(&expiry_s(&job, "--target-hit-rate 0.97")));
    assert!((100.0..103.2).contains(&expiry_s(&job, &format!("{delays} --target-delay 3ms"))));
    assert_eq!(expiry_s(&job, &format!("{delays} --target-delay 1s")), 0.0);
    job.policy = json!({"autotune": {"targetDelay": "5ms"}});
    assert!((10.0..10.4).contains(&expiry_s(&job, delays)));
}

#[test]
fn its_prediction_is_what_a_run_with_that_window_gives() {
    let mut job = Job::fleet("--vehicles 100 --night-period 60 --start 2025-01-06T16:00:00Z");
    std::fs::rename(job.path("fleet.csv"), job.path("cars.csv")).unwrap();
    let answer: Value = serde_json::from_str(&tune(&job, "--json").unwrap()).unwrap();
    job.policy = json!({"expiry": format!("{}s", answer["expirySeconds"])});
    let outcome = job.run("--input cars=cars.csv");
    let (hits, misses) = (outcome.count("sdo", "hits") as f64, outcome.count("sdo", "misses") as f64);
    assert_eq!(answer["hitRate"], hits / (hits + misses));
    let resident = outcome.stats["sdo"]["residentMean"].as_f64().unwrap();
    assert!((answer["residentMean"].as_f64().unwrap() / resident - 1.0).abs() < 0.01, "{answer} {resident}");
}

#[test]
fn a_target_that_makes_no_sense_is_refused() {
    let job = job();
    for (flags, says) in [
        ("--target-hit-rate 95", "must be from 0 to 1"),
        ("--target-delay 30ms", "needs --hit-delay and --miss-delay"),
        ("--hit-delay 5ms --miss-delay 1ms", "must be longer"),
        ("--hit-delay 5ms --miss-delay 9ms --target-delay 1ms", "no window can meet"),
    ] {
        assert!(tune(&job, flags).unwrap_err().contains(says), "{flags}");
    }
    job.write("cars.csv", [HEADER, &places(&[0])].concat());
    assert!(tune(&job, "").unwrap_err().contains("no key has two records"));
}

#[test]
fn the_report_counts_days_hours_and_spells_and_loads_nothing() {
    let job = job();
    tune(&job, "--report report.html").unwrap();
    let page = job.read("report.html");
    let chart =
        |title: &str| page.split("<figure>").find(|figure| figure.contains(&format!("<h3>{title}"))).unwrap();
    for (title, bars) in [
        ("Length of spells", &["lone: 33.333%", "15 min: 33.333%", "1 h: 33.333%"][..]),
        ("Active hours per day", &["0: 66.667%", "1: 33.333%"]),
        ("Active days per month", &["1: 100%"]),
        ("Traffic by hour", &["9: 371<", "10: 1<"]),
    ] {
        bars.iter()
            .for_each(|bar| assert!(chart(title).contains(&format!("<title>{bar}")), "{title}: {bar}"));
    }
    assert!(["Hit rate", "Delay", "Memory"].iter().all(|title| chart(title).contains("<polyline")));
    assert!(!["NaN", "http", "<script", "src="].iter().any(|word| page.contains(word)));
}
