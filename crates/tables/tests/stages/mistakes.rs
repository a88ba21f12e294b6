//! What cannot be run is refused, with its place.

use serde_json::{Value, json};

use crate::harness::*;

const SOURCES: [(&str, &str); 2] = [("m", "time,id,v"), ("k", "time,v")];

/// The message and advice, after the place in the SQL or else the path.
fn refusal(stages: Value) -> String {
    let problem =
        Case::new(&SOURCES, stages.clone()).plan().err().unwrap_or_else(|| panic!("{stages} is accepted"));
    let place = problem.excerpt.map_or(problem.path, |excerpt| excerpt.0[excerpt.1].into());
    format!("{place}: {}; {}", problem.message, problem.help.unwrap_or_default())
}

#[test]
fn wrong_sql_is_pointed_at() {
    for (sql, expected) in [
        ("SELECT 'é',\n  tim FROM m", "tim: no column `tim`; did you mean `time`?"),
        ("SELECT v FROM mm", "mm: no source or stage `mm`"),
        ("SELECT v FROM q", "q: `q` needs this stage's output"),
        ("SELECT \"hot\" FROM m", "\"hot\": no column `hot`"),
        ("SELECT avrg(v) FROM m", "avrg: no function `avrg`; did you mean `avg`?"),
        ("SELECT round() FROM m", "round: `round` cannot take 0 arguments"),
        ("SELECT v, FROM m", "FROM: expected an expression, found FROM"),
        ("SELECT v FROM m WHERE", ": expected an expression, found the end"),
        ("SELECT 'v FROM m", "'v: Unterminated string"),
        ("DELETE FROM m", "DELETE: expected SELECT"),
        ("WITH x AS (SELECT 1) SELECT * FROM x", "WITH: expected SELECT"),
        ("SELECT v FROM m UNION SELECT v FROM k", "UNION: `UNION` is not supported"),
        ("SELECT v FROM m; SELECT 1", "SELECT: `SELECT` is not supported"),
        ("SELECT v FROM (SELECT v FROM m)", "(: expected the name of a source"),
        (
            "SELECT v FROM m WHERE v IN (SELECT v FROM k)",
            "v IN (SELECT v FROM k): a subquery is not supported",
        ),
        ("SELECT sum(v) OVER () FROM m", "sum: `sum` with OVER"),
        ("SELECT sum(DISTINCT v) FROM m", "sum: `sum` with DISTINCT"),
        ("SELECT v COLLATE NOCASE FROM m", "v COLLATE NOCASE: `v COLLATE NOCASE` is not supported"),
        ("SELECT v FROM m WHERE v = ?", "?: `?` is not supported"),
        ("SELECT v FROM m WHERE sum(v) > 1", "sum: `sum` is an aggregate, which cannot be in WHERE"),
        ("SELECT max(sum(v)) FROM m", "sum: `sum` is an aggregate, which cannot be in another aggregate"),
        ("SELECT id, max(v) FROM m", "id: `id` is neither in GROUP BY nor in an aggregate"),
        ("SELECT v / 2.0 FROM m GROUP BY v / 2", "v: `v` is neither in GROUP BY"),
        ("SELECT v FROM m HAVING v > 1", "v > 1: this needs GROUP BY"),
        ("SELECT v FROM m ORDER BY 2", "2: the result has no column number 2"),
        ("SELECT v FROM m LIMIT -1", "-: expected a whole number"),
        ("SELECT v FROM m JOIN k ON m.time = k.time", "v: `v` may be a column of several tables"),
        ("SELECT m.v, k.v FROM m JOIN k USING (time)", "k.v: two columns of the result are called `v`"),
        ("SELECT id FROM m JOIN k ON m.v < k.v", "k: this join has no equality"),
        ("SELECT id FROM m RIGHT JOIN k USING (v)", "RIGHT: `RIGHT` is not supported"),
        ("SELECT 1 FROM m JOIN m USING (v)", "m: two tables are called `m`"),
    ] {
        let found = refusal(json!([query("q", sql, json!({"size": "1s"}))]));
        assert!(found.starts_with(expected), "{sql}\n{found}");
    }
}

#[test]
fn sql_that_would_take_any_stack_or_time_is_refused() {
    let doubling = (0..25).fold("v".to_owned(), |inner, _| format!("({inner} BETWEEN 1 AND 2)"));
    for (expr, expected) in [
        (format!("{}v{}", "(".repeat(4000), ")".repeat(4000)), "nested more than"),
        (format!("{}v", "NOT ".repeat(4000)), "nested more than"),
        (format!("v{}", "+v".repeat(4990)), "too large"),
        (format!("v{}", "+v".repeat(6000)), "over 10000 words"),
        (format!("v{}", " IS v".repeat(4990)), "too large"),
        (doubling, "too large"),
    ] {
        assert!(
            refusal(json!([query("q", &format!("SELECT {expr} FROM m"), Value::Null)])).contains(expected),
            "{}",
            &expr[..20]
        );
    }
}

#[test]
fn a_window_that_cannot_work_is_refused() {
    for (sql, window, expected) in [
        (
            "SELECT count(*) FROM m",
            json!({"size": "30d", "slide": "1ms"}),
            "window.slide: 30d sliding by 1ms puts each row in 2592000000 windows",
        ),
        ("SELECT v FROM m", json!({"size": "2h", "slide": "1s"}), "would go through each row 7200 times"),
        ("SELECT v FROM m", json!({"rows": 5000}), "would go through each row 5000 times"),
        ("SELECT count(*) FROM m", json!({"rows": 2_000_000}), "window.rows: the limit is 1000000"),
        ("SELECT count(*) FROM m", json!({"size": "0s"}), "window.size: must be at least 1ms"),
        ("SELECT count(*) FROM m", json!({"size": "1s", "perKey": true}), "window.perKey: goes with `rows`"),
        ("SELECT count(*) FROM k", json!({"rows": 5, "perKey": true}), "window.perKey: `k` has no key"),
        ("SELECT count(*) FROM m", Value::Null, "a query with an aggregate needs a `window`"),
        ("SELECT v FROM m LIMIT 1", Value::Null, "LIMIT needs a `window`"),
    ] {
        let found = refusal(json!([query("q", sql, window)]));
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn a_threshold_that_cannot_work_is_refused() {
    for (input, threshold, expected) in [
        ("m", json!({}), "needs `bands`, `silence` or both"),
        ("mm", json!({"silence": "1s"}), "input: no source or stage `mm`"),
        ("m", json!({"bands": [{"field": "w", "max": 1}]}), "bands[0].field: `m` has no column `w`"),
        ("m", json!({"bands": [{"field": "v"}]}), "needs `min`, `max` or both"),
        ("m", json!({"bands": [{"field": "v", "min": 2, "max": 1}]}), "is above `max`"),
        ("m", json!({"bands": [{"field": "v", "max": 1, "kind": "a"}]}), "needs the stage's `kindField`"),
        (
            "m",
            json!({"bands": [{"field": "v", "max": 1}, {"field": "v", "max": 2}]}),
            "another band is called `v`",
        ),
    ] {
        let found = refusal(json!([{"name": "t", "input": input, "threshold": threshold}]));
        assert!(found.contains(expected), "{found}");
    }
}
