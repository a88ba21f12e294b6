use serde_json::{Value, json};

use crate::harness::*;

const FIELDS: [&str; 6] = ["band", "side", "limit", "duration", "peak", "reason"];

fn alarms(header: &str, threshold: Value) -> Case {
    Case::new(&[("m", header)], json!([{"name": "t", "input": "m", "threshold": threshold}]))
}

/// The alarms of one band, over readings 10 s apart.
fn of_readings(band: Value, readings: &[&str]) -> Vec<String> {
    let (mut band, mut all) = (band, Vec::new());
    band["field"] = "v".into();
    for (header, key) in [("time,id,v", "a,"), ("time,v", "")] {
        let mut case = alarms(header, json!({"bands": [band]}));
        (0..)
            .step_by(10)
            .zip(readings)
            .for_each(|(second, value): (i32, _)| _ = case.row(second, &format!("{key}{value}")));
        all.push(Vec::from_iter(
            case.run()
                .timeline("t", &FIELDS[1..])
                .iter()
                .map(|line| line.replace(" a ", " ").replace("threshold.", "")),
        ));
    }
    assert_eq!(all[0], all[1], "with and without a key");
    all.remove(0)
}

#[test]
fn an_alarm_starts_outside_the_band_and_ends_inside_it() {
    let found = of_readings(json!({"min": 5, "max": 80}), &["80", "90", "", "broken", "100", "4", "2", "5"]);
    assert_eq!(found, ["10 start high 80", "50 end high 40 100.0", "50 start low 5", "70 end low 20 2.0"]);
}

#[test]
fn hysteresis_holds_an_alarm_that_hovers_at_its_limit() {
    let readings = ["79", "81", "79", "81", "78.5", "78", "79"];
    assert_eq!(of_readings(json!({"max": 80}), &readings).len(), 4);
    assert_eq!(
        of_readings(json!({"max": 80, "hysteresis": 2}), &readings),
        ["10 start high 80", "50 end high 40 81.0"]
    );
}

#[test]
fn only_readings_that_stay_outside_for_the_minimum_duration_count() {
    let band = json!({"max": 80, "hysteresis": 5, "minDuration": "20s"});
    assert_eq!(
        of_readings(band, &["90", "90", "79", "79", "85", "86", "87", "79", "70"]),
        ["40 start high 80", "80 end high 40 87.0"]
    );
}

#[test]
fn the_end_of_the_input_ends_an_alarm_and_is_no_silence() {
    assert_eq!(
        of_readings(json!({"max": 80}), &["90", "95"]),
        ["0 start high 80", "10 end high 10 95.0 endOfInput"]
    );
    assert!(alarms("time,id,v", json!({"silence": "1s"})).row(0, "a,1").run().of("t").is_empty());
}

#[test]
fn an_alarm_lasts_through_any_pause_unless_the_stage_has_a_silence() {
    let mut case = alarms("time,id,v", json!({"bands": [{"field": "v", "max": 80}]}));
    case.row(0, "a,90").row(86_400, "a,91").row(172_800, "a,1");
    assert_eq!(
        case.run().timeline("t", &["duration"]),
        ["0 a threshold.start", "172800 a threshold.end 172800"]
    );
}

#[test]
fn each_kind_of_reading_has_its_own_bands() {
    let bands = json!([
        {"kind": "heat", "field": "v", "max": 80},
        {"name": "fire", "kind": "heat", "field": "v", "max": 200},
        {"kind": "7", "field": "v", "min": 1},
        {"field": "battery", "min": 10},
    ]);
    let mut case = alarms("time,id,kind,v,battery", json!({"kindField": "kind", "bands": bands}));
    case.closes = false;
    case.row(0, "a,heat,90,50")
        .row(1, "a,7,500,50")
        .row(2, "b,7,0.5,5")
        .row(3, "a,other,900,50")
        .row(4, "a,heat,201,50");
    let expected = [
        "0 a threshold.start heat",
        "2 b threshold.start battery",
        "2 b threshold.start 7",
        "4 a threshold.start fire",
    ];
    assert_eq!(case.run().timeline("t", &["band"]), expected);
}

#[test]
fn a_key_that_falls_silent_raises_an_alarm_whether_a_timer_or_its_next_reading_notices() {
    for is_sorted in [true, false] {
        let mut case = Case {
            is_sorted,
            ..alarms("time,id,v", json!({"silence": "1m", "bands": [{"field": "v", "max": 80}]}))
        };
        case.row(0, "a,1").row(60, "a,90").row(3000, "a,1");
        let expected = [
            "60 a threshold.start",
            "60 a threshold.end 0 silence",
            "120 a silence.start",
            "3000 a silence.end 2940",
        ];
        assert_eq!(case.run().timeline("t", &["duration", "reason"]), expected);
    }
}

#[test]
fn a_leap_is_a_silence_only_if_the_next_reading_bears_it_out() {
    for (next, expected) in [(20, &[][..]), (900_010, &["70 a silence.start", "900000 a silence.end"])] {
        let mut case = Case { is_sorted: false, ..alarms("time,id,v", json!({"silence": "1m"})) };
        assert_eq!(
            case.row(0, "a,1").row(10, "a,1").row(900_000, "a,1").row(next, "a,1").run().timeline("t", &[]),
            expected
        );
    }
}

#[test]
fn a_device_that_runs_behind_is_not_silent() {
    let mut case = Case { is_sorted: false, closes: false, ..alarms("time,id,v", json!({"silence": "5s"})) };
    for second in 0..30 {
        case.row(second, "a,1").row(second, "b,1").row(second - 3600, "slow,1");
    }
    assert!(case.run().of("t").is_empty());
    case.steps.push(Step::Tick(35));
    assert_eq!(
        case.run().timeline("t", &[]),
        ["-3566 slow silence.start", "34 a silence.start", "34 b silence.start"]
    );
}

#[test]
fn neither_an_old_reading_nor_one_dated_far_ahead_upsets_the_alarms() {
    let mut case =
        Case { is_sorted: false, ..alarms("time,id,v", json!({"bands": [{"field": "v", "max": 80}]})) };
    case.row(0, "a,1")
        .row(1, "a,90")
        .row(0.5, "a,1")
        .row(2, "a,1")
        .row(900_000_000, "a,1")
        .row(3, "a,99")
        .row(4, "a,1");
    let outcome = case.run();
    assert_eq!(
        outcome.timeline("t", &[]),
        ["1 a threshold.start", "2 a threshold.end", "3 a threshold.start", "4 a threshold.end"]
    );
    assert_eq!(outcome.late_records, 1);
}

#[test]
fn alarms_at_one_time_have_ids_of_their_own() {
    let mut case = alarms("time,id,v", json!({"bands": [{"field": "v", "max": 80}]}));
    ["90", "1", "90", "1"].into_iter().for_each(|value| _ = case.row(0, &format!("a,{value}")));
    assert_eq!(case.run().of("t").len(), 4);
}

#[test]
fn an_edit_keeps_the_alarms_of_the_bands_that_stay() {
    let stage = |bands| json!([{"name": "t", "input": "m", "threshold": {"bands": bands}}]);
    let mut case = Case::new(
        &[("m", "time,id,v,w")],
        stage(json!([{"field": "v", "max": 80}, {"field": "w", "max": 80}])),
    );
    case.row(0, "a,90,90").steps.push(Step::Edit(stage(json!([{"field": "w", "max": 85}]))));
    let found =
        case.row(10, "a,90,90").row(20, "a,90,84").run().timeline("t", &["band", "duration", "reason"]);
    assert_eq!(found[2..], ["10 a threshold.end v 10 bandRemoved", "20 a threshold.end w 20"]);
}
