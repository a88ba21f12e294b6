//! Stages that read other stages.

use serde_json::{Value, json};

use crate::harness::*;

/// Two minutes in which two machines report two kinds of reading twice a second. Machine `a` is hot in the second.
fn plant(stages: Value) -> Case {
    let mut case = Case::new(&[("m", "time,id,kind,v")], stages);
    for half in 0..240 {
        for (id, kind) in [("a", "heat"), ("a", "load"), ("b", "heat"), ("b", "load")] {
            let value = if (id, kind) == ("a", "heat") && half >= 120 { 90 } else { 10 };
            case.row(f64::from(half) / 2.0, &format!("{id},{kind},{value}"));
        }
    }
    case
}

fn segments(case: &Case) -> Vec<String> {
    case.plan().unwrap().1.segments.iter().map(|(segment, _)| segment.name.to_string()).collect()
}

#[test]
fn results_roll_up_into_longer_windows_whatever_each_is_grouped_by() {
    for (inner, outer, expected) in [
        ("id, kind", "id", &["60 a 240", "60 b 240", "120 a 240", "120 b 240"][..]),
        ("id, kind", "kind", &["60 heat 240", "60 load 240", "120 heat 240", "120 load 240"]),
        ("kind", "kind", &["60 heat 240", "60 load 240", "120 heat 240", "120 load 240"]),
        ("kind", "'all'", &["60 all 480", "120 all 480"]),
    ] {
        let case = plant(json!([
            query(
                "minutes",
                &format!("SELECT {outer}, sum(n) AS n FROM seconds GROUP BY 1"),
                json!({"size": "1m"})
            ),
            query(
                "seconds",
                &format!("SELECT {inner}, count(*) AS n FROM m GROUP BY {inner}"),
                json!({"size": "1s"})
            ),
        ]));
        for is_sorted in [true, false] {
            let outcome = Case { is_sorted, ..case.clone() }.run();
            assert_eq!(
                (outcome.timeline("minutes", &["n"]), outcome.late),
                (Vec::from_iter(expected.iter().map(|line| line.to_string())), 0)
            );
        }
    }
}

#[test]
fn stages_that_share_a_key_need_no_exchange() {
    let case = plant(json!([
        query("heat", "SELECT id AS machine, v FROM m WHERE kind = 'heat'", Value::Null),
        query("means", "SELECT machine, avg(v) AS mean FROM heat GROUP BY machine", json!({"size": "10s"})),
        {"name": "hot", "input": "means", "threshold": {"bands": [{"field": "mean", "max": 80}]}},
        query("recent", "SELECT max(mean) AS top FROM means", json!({"rows": 2, "everyRows": 6, "perKey": true})),
    ]));
    let outcome = case.run();
    assert_eq!(segments(&case), ["m"]);
    assert_eq!(outcome.timeline("hot", &["duration"]), ["70 a threshold.start", "120 a threshold.end 50"]);
    assert_eq!(outcome.timeline("recent", &["top"]), ["60 a 10.0", "60 b 10.0", "120 a 90.0", "120 b 10.0"]);
}

#[test]
fn a_threshold_follows_each_group_of_a_query() {
    let stages = |groups: &str, order: &str, kind_field: Value| {
        let band = json!({"field": "mean", "max": 40, "kind": kind_field.as_str().map(|_| "heat")});
        json!([
            query("means", &format!("SELECT {groups}, avg(v) AS mean FROM m GROUP BY {groups} {order}"), json!({"size": "10s"})),
            {"name": "hot", "input": "means", "threshold": {"kindField": kind_field, "silence": "15s", "bands": [band]}},
        ])
    };
    for (groups, order, kind_field, key) in [
        ("id, kind", "", json!("kind"), "a"),
        ("id, kind", "", Value::Null, "a|heat"),
        ("id, kind", "ORDER BY mean", json!("kind"), "a"),
        ("kind", "", json!("kind"), "heat"),
    ] {
        let found = plant(stages(groups, order, kind_field)).run().timeline("hot", &["duration"]);
        assert_eq!(
            found,
            [format!("70 {key} threshold.start"), format!("120 {key} threshold.end 50")],
            "{groups} {order}"
        );
    }
}

#[test]
fn a_query_counts_alarms_in_the_windows_of_their_own_times() {
    let case = plant(json!([
        {"name": "hot", "input": "m", "threshold": {"kindField": "kind", "bands": [{"field": "v", "kind": "heat", "max": 80, "minDuration": "40s"}]}},
        query("alarms", "SELECT type, count(*) AS n, max(key) AS id FROM hot GROUP BY type", json!({"size": "10s"})),
    ]));
    assert_eq!(case.run().timeline("alarms", &["n"]), ["70 threshold.start 1", "120 threshold.end 1"]);
}

#[test]
fn the_results_of_two_queries_join_on_their_window() {
    let mean = |kind: &str| {
        query(
            kind,
            &format!("SELECT id, avg(v) AS v FROM m WHERE kind = '{kind}' GROUP BY id"),
            json!({"size": "30s"}),
        )
    };
    let sql = "SELECT id, heat.v / load.v AS ratio FROM heat JOIN load USING (id, time) WHERE ratio > 1";
    let outcome = plant(json!([mean("heat"), mean("load"), query("q", sql, json!({"size": "1m"}))])).run();
    assert_eq!(
        Vec::from_iter(outcome.of("q").iter().map(|event| &event["row"])),
        [&json!({"id": "a", "ratio": 9.0}); 2]
    );
}

#[test]
fn rejected_records_are_a_table() {
    let sql = "SELECT fault, count(*) AS n, last(text) AS example FROM m.rejected GROUP BY fault";
    let mut case = Case::new(&[("m", "time,id,v")], json!([query("bad", sql, json!({"size": "10s"}))]));
    case.row(1, "a,1")
        .row(2, ",1")
        .row(15, "a,1")
        .steps
        .extend(["soon,a,1", "later,a,1"].map(|line| Step::Row(0, line.into())));
    assert_eq!(
        case.run().timeline("bad", &["n", "example"]),
        [format!("10 badKey 1 {},,1", START_S + 2), "20 badTime 2 later,a,1".into()]
    );
}
