//! Disorder, quiet, wrong clocks and state over time.

use serde_json::{Value, json};

use crate::harness::*;

const EACH: &str = "SELECT id, count(*) AS n FROM m GROUP BY id";
const ALL: &str = "SELECT count(*) AS n FROM m";

/// Counts in 10 s windows, of each key and of all, as rows arrive.
fn live() -> Case {
    let stages =
        json!([query("each", EACH, json!({"size": "10s"})), query("all", ALL, json!({"size": "10s"}))]);
    Case { is_sorted: false, ..Case::new(&[("m", "time,id,v")], stages) }
}

fn report(case: &mut Case, seconds: std::ops::Range<i32>, devices: &[(&str, i32)]) {
    for second in seconds {
        devices.iter().for_each(|(id, offset)| _ = case.row(second + offset, &format!("{id},1")));
    }
}

#[test]
fn disorder_within_the_wait_changes_nothing_and_a_later_row_is_counted_and_routed() {
    let mut case = live();
    case.spec["sinks"] = json!([{"name": "late", "inputs": ["all.late"], "kafka": {"topic": "late"}}]);
    report(&mut case, 0..15, &[("a", 0), ("b", 0)]);
    case.row(9, "a,1");
    report(&mut case, 15..16, &[("a", 0), ("b", 0)]);
    let outcome = case.row(8, "a,7").run();
    assert_eq!(outcome.timeline("all", &["n"]), ["10 21", "20 12"]);
    assert_eq!(outcome.timeline("each", &["n"]), ["10 a 11", "10 b 10", "20 a 6", "20 b 6"]);
    assert_eq!((outcome.late, outcome.late_records), (2, 1));
    assert_eq!(outcome.timeline("all.late", &["text"]), [format!("8 a late {},a,7", START_S + 8)]);
    assert!(outcome.of("each.late").is_empty());
}

#[test]
fn the_wait_can_be_set() {
    let mut case = live();
    case.spec["stages"][1]["query"]["window"]["wait"] = "30s".into();
    report(&mut case, 0..30, &[("a", 0), ("b", 0)]);
    assert_eq!(case.row(8, "a,1").run().timeline("all", &["n"]), ["10 21", "20 20", "30 20"]);
}

#[test]
fn windows_close_when_the_input_goes_quiet_and_not_before() {
    for (quiet_until, expected) in [(14, &[][..]), (15, &["10 6"])] {
        let mut case = Case { closes: false, ..live() };
        report(&mut case, 0..3, &[("a", 0), ("b", 0)]);
        case.steps.push(Step::Tick(quiet_until));
        let outcome = case.run();
        assert_eq!(outcome.timeline("all", &["n"]), expected);
        assert_eq!(outcome.of("each").len(), 2 * expected.len());
    }
}

#[test]
fn a_device_whose_clock_is_ahead_closes_no_window_even_if_it_comes_first() {
    for offset in [30, 8 * 3600, 900_000_000] {
        for devices in [[("a", 0), ("b", 0), ("wrong", offset)], [("wrong", offset), ("a", 0), ("b", 0)]] {
            let mut case = Case { closes: false, ..live() };
            report(&mut case, 0..26, &devices);
            let outcome = case.run();
            assert_eq!(outcome.timeline("all", &["n"]), ["10 20", "20 20"], "{devices:?}");
            assert_eq!(
                outcome.timeline("each", &["n"])[..4],
                ["10 a 10", "10 b 10", "20 a 10", "20 b 10"],
                "{devices:?}"
            );
        }
    }
}

#[test]
fn nor_does_one_that_reports_alone_at_first_or_far_more_often_than_the_others() {
    for offset in [30, 500, 8 * 3600] {
        let mut case = Case { closes: false, ..live() };
        report(&mut case, 0..60, &[("wrong", offset)]);
        for minute in (60..1200).step_by(60) {
            report(&mut case, minute..minute + 1, &[("a", 0), ("b", 0), ("c", 0)]);
            report(&mut case, minute..minute + 60, &[("wrong", offset)]);
        }
        let outcome = case.run();
        assert!(outcome.late == 0 && !outcome.of("all").is_empty(), "{offset}: {} late", outcome.late);
    }
}

#[test]
fn a_device_that_is_behind_keeps_its_own_windows_and_holds_up_no_others() {
    let mut case = Case { closes: false, ..live() };
    report(&mut case, 0..26, &[("a", 0), ("b", 0), ("slow", -3600)]);
    let outcome = case.run();
    assert_eq!(outcome.timeline("each", &["n"])[..3], ["-3590 slow 10", "-3580 slow 10", "10 a 10"]);
    assert_eq!(outcome.timeline("all", &["n"]), ["10 20", "20 20"]);
    assert_eq!(outcome.late, 26);
}

#[test]
fn a_backlog_after_an_outage_fills_its_own_keys_windows() {
    let mut case = live();
    report(&mut case, 0..10, &[("a", 0), ("b", 0), ("c", 0)]);
    report(&mut case, 10..100, &[("a", 0), ("b", 0)]);
    report(&mut case, 10..100, &[("c", 0)]);
    let windows = case.run().timeline("each", &["n"]);
    assert!(windows.len() == 30 && windows.iter().all(|window| window.ends_with(" 10")), "{windows:?}");
}

#[test]
fn sums_do_not_drift() {
    let sql = "SELECT id, sum(v) AS total, stddev(v) AS spread FROM m GROUP BY id";
    let mut case =
        Case::new(&[("m", "time,id,v")], json!([query("q", sql, json!({"size": "3s", "slide": "1s"}))]));
    case.row(0, "a,1e17").row(0.5, "a,1.5").row(0.7, "a,-1e17");
    (1..500).for_each(|second| _ = case.row(second, "a,0.1"));
    let outcome = case.run();
    assert_eq!(outcome.of("q")[0]["row"]["total"], 1.5);
    assert!(
        outcome.of("q")[3..499]
            .iter()
            .all(|event| event["row"] == json!({"id": "a", "total": 0.1 + 0.1 + 0.1, "spread": 0.0}))
    );
}

#[test]
fn a_leap_closes_any_number_of_windows_and_leaves_nothing_behind() {
    let window = || json!({"size": "1000s", "slide": "1s"});
    let stages = json!([
        query("q", "SELECT v, count(*) AS n FROM m GROUP BY v", window()),
        query("pairs", "SELECT count(*) AS n FROM m a JOIN m b ON a.v = b.v", json!({"size": "100s"})),
    ]);
    let mut case = Case::new(&[("m", "time,id,v")], stages);
    (0..600).for_each(|second| _ = case.row(second, &format!("a,{}", second % 2)));
    let outcome = case.row(100_000, "a,2").run();
    assert_eq!((outcome.of("q").len(), outcome.stored), (2 * 1598 + 1000, 1));
}

#[test]
fn an_edit_keeps_the_state_of_the_other_stages_and_drops_that_of_the_one_it_changes() {
    let long = |sql: &str| query("long", sql, json!({"size": "1000s", "slide": "1s"}));
    let stages = |long: Value| {
        json!([
            long,
            query("each", EACH, json!({"size": "1000s"})),
            query("all", ALL, json!({"size": "1000s"}))
        ])
    };
    let mut case =
        Case::new(&[("m", "time,id,v")], stages(long("SELECT id, min(v) AS v FROM m GROUP BY id")));
    (600..900).for_each(|second| _ = case.row(second, "a,1"));
    case.steps.push(Step::Edit(stages(long("SELECT id, max(time) AS t, count(*) AS n FROM m GROUP BY id"))));
    let outcome = case.row(900, "a,1").run();
    assert_eq!(
        [outcome.timeline("each", &["n"]), outcome.timeline("all", &["n"])],
        [["1600 a 301"], ["1600 301"]]
    );
    assert_eq!(outcome.timeline("long", &["n"]).iter().filter(|line| line.ends_with("a 1")).count(), 1000);
    assert_eq!(outcome.stored, 1);
}

#[test]
fn a_stage_that_is_removed_and_comes_back_loses_nothing_new() {
    let (mut case, stages) = (live(), live().spec["stages"].clone());
    report(&mut case, 0..20, &[("a", 0), ("b", 0)]);
    case.steps.extend([Step::Tick(30), Step::Edit(json!([stages[0]]))]);
    report(&mut case, 30..40, &[("a", 0), ("b", 0)]);
    case.steps.push(Step::Edit(stages));
    report(&mut case, 40..50, &[("a", 0), ("b", 0)]);
    assert_eq!(case.run().timeline("all", &["n"]), ["10 20", "20 20", "50 20"]);
}

#[test]
fn retention_removes_a_key_only_after_its_windows() {
    let mut case = Case { retention: Some("1s"), closes: false, ..live() };
    report(&mut case, 0..3, &[("a", 0), ("b", 0)]);
    case.steps.push(Step::Tick(100));
    let outcome = case.run();
    assert_eq!(
        (outcome.timeline("each", &["n"]), outcome.stored),
        (vec!["10 a 3".into(), "10 b 3".into()], 0)
    );
}

#[test]
fn retention_waits_for_a_window_that_is_dated_ahead() {
    let mut case = Case { retention: Some("1s"), ..live() };
    report(&mut case, 0..3, &[("a", 0), ("b", 0), ("early", 500)]);
    case.steps.push(Step::Tick(400));
    assert_eq!(case.row(503, "early,1").run().timeline("each", &["n"])[2..], ["510 early 4"]);
}

#[test]
fn wrong_clocks_do_not_set_off_the_timer_of_a_row_window() {
    let mut case = Case {
        is_sorted: false,
        ..Case::new(&[("m", "time,id,v")], json!([query("q", ALL, json!({"rows": 1000, "slide": "10s"}))]))
    };
    report(&mut case, 0..40, &[("a", 0), ("b", 0), ("slow", -30), ("fast", 9000)]);
    assert_eq!(Vec::from_iter(case.run().of("q").iter().map(|event| &event["row"]["n"])), [40, 80, 120, 160]);
}

#[test]
fn rows_that_are_alike_in_everything_have_ids_of_their_own() {
    let mut case = Case {
        is_sorted: false,
        ..Case::new(&[("m", "time,v")], json!([query("q", "SELECT v FROM m", Value::Null)]))
    };
    [1, 1, 2, 1, 2, 1].into_iter().for_each(|second| _ = case.row(second, "7"));
    assert_eq!(case.run().of("q").len(), 6);
}
