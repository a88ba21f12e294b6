//! Seeded random queries over random rows give what SQLite gives. `SEEDS` multiplies their number.

use std::{collections::BTreeMap, slice::from_ref};

use rusqlite::types::Value as Cell;
use serde_json::{Value, json};

use crate::{
    harness::{Case, Step, query, seconds},
    oracle::{Oracle, Row, are_alike},
    random_sql::{Dice, TABLES},
};

fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("SEEDS").map_or(1, |factor| factor.parse().unwrap())
}

fn run(stage: Value, rows: &[Row]) -> Vec<Value> {
    let mut case = Case::new(&TABLES, json!([stage]));
    let cell = |cell: &Cell| match cell {
        Cell::Integer(integer) => integer.to_string(),
        Cell::Real(real) => format!("{real:?}"),
        Cell::Text(text) => text.clone(),
        _ => String::new(),
    };
    case.steps.extend(
        rows.iter().map(|row| Step::Row(row.table, Vec::from_iter(row.cells.iter().map(cell)).join(","))),
    );
    let outcome = case.run();
    assert_eq!(outcome.late, 0);
    outcome.of("q").into()
}

fn rows_of(events: &[Value]) -> Vec<Value> {
    events.iter().map(|event| event["row"].clone()).collect()
}

/// Those of the tables that the query names.
fn read_by(sql: &str, rows: &[Row]) -> Vec<Row> {
    let is_named = |row: &&Row| {
        ["FROM", "JOIN"].iter().any(|word| sql.contains(&format!("{word} {} ", TABLES[row.table].0)))
    };
    rows.iter().filter(is_named).cloned().collect()
}

#[test]
fn expressions_have_the_same_values_and_types() {
    let oracle = Oracle::new(&TABLES);
    for seed in seeds(300) {
        let mut dice = Dice::new(seed);
        let (exprs, mut rows) = (Vec::from_iter((0..5).map(|_| dice.expr(3))), dice.rows(25, 1));
        rows.iter_mut()
            .for_each(|row| row.cells[1] = Cell::Text(["12", "2.5", "m-1"][seed as usize % 3].into()));
        let typed = exprs
            .iter()
            .zip(0..)
            .map(|(expr, number)| format!("{expr} AS v{number}, typeof({expr}) t{number}"));
        let sql = format!(
            "SELECT {}, {}, N FROM a WHERE {}",
            typed.collect::<Vec<_>>().join(", "),
            dice.maths(),
            dice.pick(&["1", "v0", "v1 OR v2"])
        );
        let (found, expected) =
            (rows_of(&run(query("q", &sql, Value::Null), &rows)), oracle.ask(&sql, &rows));
        let odd = found
            .iter()
            .zip(&expected)
            .find(|&(found, expected)| !are_alike(from_ref(found), from_ref(expected), true));
        assert!(are_alike(&found, &expected, true), "seed {seed}: {sql}\n{odd:?}");
    }
}

fn check_time_windows(
    seed: u64,
    sql: &str,
    is_ordered: bool,
    (size, slide): (f64, f64),
    repeat: Option<usize>,
    rows: &[Row],
) -> usize {
    let (oracle, mut stage) = (
        Oracle::new(&TABLES),
        query("q", sql, json!({"size": format!("{size}s"), "slide": format!("{slide}s")})),
    );
    stage["query"]["repeat"] = json!(repeat);
    let mut found = BTreeMap::<i64, Vec<Value>>::new();
    for event in run(stage, rows) {
        assert_eq!(seconds(&event["time"]) - seconds(&event["start"]), size);
        found.entry((seconds(&event["time"]) / slide) as i64).or_default().push(event["row"].clone());
    }
    let (rows, total) = (read_by(sql, rows), found.values().map(Vec::len).sum());
    let inside = |window| {
        Vec::from_iter(
            rows.iter()
                .filter(|row| (window as f64 * slide - size..window as f64 * slide).contains(&row.second)),
        )
    };
    let windows = 0..=((rows.last().map_or(0.0, |row| row.second) + size) / slide) as i64;
    for window in windows.filter(|&window| !inside(window).is_empty()).take(repeat.unwrap_or(usize::MAX)) {
        let (found, expected) = (found.remove(&window).unwrap_or_default(), oracle.ask(sql, inside(window)));
        assert!(
            are_alike(&found, &expected, is_ordered),
            "seed {seed}, window {window} of {size} by {slide}: {sql}\n{found:?}\n{expected:?}"
        );
    }
    assert!(found.is_empty(), "seed {seed}: {sql} has the further windows {found:?}");
    total
}

fn check_random_time_windows(count: u64, tables: &[usize]) {
    let check = |seed| {
        let mut dice = Dice::new(seed);
        let (tables, repeat) = (dice.pick(tables), dice.pick(&[None, None, None, None, Some(9)]));
        let ((sql, is_ordered), grid) = (
            dice.select(tables, false),
            dice.pick(&[(10.0, 10.0), (20.0, 5.0), (7.5, 2.0), (3.0, 10.0), (30.0, 4.0)]),
        );
        check_time_windows(seed, &sql, is_ordered, grid, repeat, &dice.rows(120, 3))
    };
    assert!(seeds(count).map(check).sum::<usize>() > 10 * count as usize);
}

#[test]
fn time_windows_of_one_table() {
    check_random_time_windows(200, &[1]);
}

#[test]
fn time_windows_of_joins() {
    check_random_time_windows(150, &[2, 2, 3]);
}

#[test]
fn windows_so_long_that_most_of_them_is_stowed() {
    let rows = Dice::new(1).rows(1100, 1);
    for (sql, grid) in [
        (
            "SELECT id, count(*) c, sum(x) t, min(mix) lo, first(s) f, last(n) l, count(DISTINCT x) d, stddev(n) v FROM a t GROUP BY id",
            (900.0, 2.0),
        ),
        ("SELECT n, count(*) c, max(x) hi FROM a t GROUP BY id, n HAVING c > 12", (1200.0, 4.0)),
        ("SELECT count(*) c, avg(x) m, last(s) l, count(DISTINCT x) d FROM a t", (301.0, 2.0)),
        (
            "SELECT count(*) c, sum(t.x * u.n) p FROM a t LEFT JOIN a u ON t.id || '' = u.id || '' AND t.x = u.n JOIN a v ON v.time = t.time",
            (800.0, 200.0),
        ),
    ] {
        assert!(check_time_windows(0, sql, false, grid, None, &rows) > 10, "{sql}");
    }
}

/// The rows of each table that are in a window after `rows`.
fn latest(rows: &[Row], size: usize) -> Vec<&Row> {
    let is_recent = |(index, row): &(usize, &Row)| {
        rows[*index..].iter().filter(|later| later.table == row.table).count() <= size
    };
    rows.iter().enumerate().filter(is_recent).map(|(_, row)| row).collect()
}

fn check_row_windows(
    seed: u64,
    (sql, is_ordered): (&str, bool),
    window: Value,
    repeat: Option<usize>,
    rows: &[Row],
) -> usize {
    let (oracle, mut stage) = (Oracle::new(&TABLES), query("q", sql, window.clone()));
    stage["query"]["repeat"] = json!(repeat);
    let (events, mut streams) = (run(stage, rows), BTreeMap::<Option<String>, Vec<Row>>::new());
    for row in read_by(sql, rows) {
        let key = if let (Cell::Text(id), true) = (&row.cells[1], window["perKey"] == true) {
            Some(id.clone())
        } else {
            None
        };
        streams.entry(key).or_default().push(row);
    }
    let mut found = &events[..];
    for (key, rows) in streams {
        let is_evaluated = |count: &usize| match window["everyRows"].as_u64() {
            Some(every) => count.is_multiple_of(every as usize),
            None => rows
                .get(*count)
                .is_none_or(|next| (next.second / 5.0).floor() > (rows[count - 1].second / 5.0).floor()),
        };
        for count in (1..=rows.len()).filter(is_evaluated).take(repeat.unwrap_or(usize::MAX)) {
            let inside = latest(&rows[..count], window["rows"].as_u64().unwrap() as usize);
            let expected = oracle.ask(sql, inside.iter().copied());
            let ours = found.split_off(..expected.len().min(found.len())).unwrap();
            assert!(
                are_alike(&rows_of(ours), &expected, is_ordered),
                "seed {seed}, row {count} of {key:?} in {window}: {sql}\n{ours:?}\n{expected:?}"
            );
            let times = (inside[0].second, rows[count - 1].second, key.as_deref());
            assert!(
                ours.iter().all(|event| (
                    seconds(&event["start"]),
                    seconds(&event["time"]),
                    event["key"].as_str()
                ) == times),
                "seed {seed}"
            );
        }
    }
    assert!(found.is_empty(), "seed {seed}: {sql} in {window} has the further rows {found:?}");
    events.len()
}

#[test]
fn row_windows() {
    let check = |seed| {
        let mut dice = Dice::new(seed);
        let (per_key, tables, repeat) =
            (dice.below(2) == 0, dice.pick(&[1, 1, 1, 2]), dice.pick(&[None, None, Some(4)]));
        let mut window = json!({"rows": dice.pick(&[1, 4, 9, 20]), "perKey": per_key});
        if dice.below(3) == 0 {
            window["slide"] = "5s".into()
        } else {
            window["everyRows"] = dice.pick(&[1, 2, 6]).into()
        }
        let (sql, is_ordered) = dice.select(tables, per_key);
        check_row_windows(seed, (&sql, is_ordered), window, repeat, &dice.rows(100, 3))
    };
    assert!(seeds(200).map(check).sum::<usize>() > 2000);
}

#[test]
fn row_windows_so_long_that_most_of_them_is_stowed() {
    let (sql, rows) = (
        "SELECT n > 5 AS big, count(*) c, sum(x) t, min(x) lo, first(s) f FROM a t GROUP BY 1",
        Dice::new(2).rows(900, 1),
    );
    for (window, repeat) in
        [(json!({"rows": 500, "everyRows": 1}), Some(800)), (json!({"rows": 401, "everyRows": 2}), None)]
    {
        assert!(check_row_windows(0, (sql, false), window, repeat, &rows) > 1000);
    }
}
