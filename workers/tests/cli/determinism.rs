//! Results depend on the input and the spec, and on nothing else.

use rand::{SeedableRng, seq::SliceRandom};
use serde_json::json;

use crate::harness::*;

#[test]
fn threads_and_batch_sizes_change_neither_events_nor_their_order_nor_the_counts() {
    let job = Job::fleet("--vehicles 60");
    for order in ["time", "arrival"] {
        let one = job.run(&format!("--input cars=fleet.csv --order {order} --threads 1"));
        let piped = job.run_with(
            &format!("--input cars=- --order {order} --threads 5"),
            job.read("fleet.csv").as_bytes(),
        );
        assert!(one.events.len() > 1000 && one.count("sdo", "misses") > 0);
        assert!(one.events == piped.events);
        assert_eq!(one.stats, piped.stats);
    }
}

#[test]
fn eviction_changes_no_event_with_shared_or_personal_fences() {
    for simulation in ["--vehicles 40", "--vehicles 40 --personal"] {
        let mut job = Job::fleet(simulation);
        job.policy = json!({"expiry": "48h"});
        let kept = job.run("--input cars=fleet.csv");
        assert!(kept.stats["events"]["fence.exit"].as_u64() > Some(20) && kept.count("sdo", "misses") == 0);
        for (policy, most) in [
            (json!({"expiry": "1s"}), 40),
            (json!({"expiry": "48h", "maxObjects": 5}), 5),
            (json!({"maxMemory": "2Ki"}), 5),
        ] {
            job.policy = policy;
            let evicted = job.run("--input cars=fleet.csv");
            assert!(evicted.count("sdo", "misses") > 10_000 && evicted.count("sdo", "residentPeak") <= most);
            assert!(evicted.events == kept.events, "{}", job.policy);
        }
    }
}

#[test]
fn row_order_and_partition_count_change_no_event() {
    let mut job = Job::fleet("--vehicles 100");
    let expected = by_id(&job.run("--input cars=fleet.csv").events);
    assert!(by_id(&job.run("--input cars=fleet.csv --order arrival").events) == expected);

    let text = job.read("fleet.csv");
    let mut rows: Vec<&str> = text.split_inclusive('\n').skip(1).collect();
    rows.sort_by_key(|row| row.split(',').next());
    assert!(
        by_id(&job.drive(&rows.concat(), "--order arrival").events) == expected,
        "one vehicle after another"
    );

    rows.shuffle(&mut rand_pcg::Pcg64Mcg::seed_from_u64(1));
    job.spec["partitions"] = 3.into();
    assert!(by_id(&job.drive(&rows.concat(), "").events) == expected, "shuffled");
}

#[test]
fn with_no_policy_expiry_is_tuned_for_99_percent_hits() {
    let mut job = Job::fleet("--vehicles 300");
    job.spec["sdoPolicy"] = json!(null);
    let outcome = job.run("--input cars=fleet.csv");
    assert!(outcome.count("sdo", "hits") >= 99 * outcome.count("sdo", "misses"));
    assert!((8.0..8.3).contains(&outcome.stats["sdo"]["expirySeconds"].as_f64().unwrap()));
    assert!(outcome.stats["sdo"]["residentMean"].as_f64().unwrap() < 120.0);
}
