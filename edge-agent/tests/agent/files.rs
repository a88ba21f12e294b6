//! Files and standard input.

use std::{fs, io::Write};

use ebbway_e2e::server::output;

use crate::harness::*;

fn csv() -> Value {
    json!({"format": "csv", "key": "id", "time": {"field": "time"}})
}

fn write_rows(gateway: &Gateway, count: i64) -> Result<()> {
    let rows = String::from_iter((0..count).map(|n| format!("p{};{};{n}\r\n", n % 7, START_S + n / 7)));
    Ok(fs::write(gateway.path("in.csv"), format!("Pumps\r\n\r\nid;Time;value\r\n{rows}"))?)
}

#[test]
fn a_query_takes_a_file_in_arrival_order() -> Result<()> {
    let stage = json!({"name": "q", "query": {"sql": "SELECT sum(value) AS total FROM readings", "window": {"rows": 2}}});
    let gateway = Gateway::new(csv(), &[stage])?;
    fs::write(gateway.path("in.csv"), "id,time,value\na,1760000403,4\nb,1760000401,2\n")?;
    let mut agent = gateway.launch("--input readings=in.csv")?;
    assert!(agent.server.await_exit()?.success());
    assert_eq!(column(&agent.rows(2)?, "total"), [4, 6]);
    Ok(())
}

#[test]
fn a_file_gives_kafka_what_it_gives_standard_output() -> Result<()> {
    let whole = json!({"name": "all", "query": {"sql": "SELECT count(*) AS n, max(total) AS total FROM q", "window": {"size": "1m"}}});
    let gateway = Gateway::new(csv(), &[totals("q", json!({"size": "20s", "slide": "10s"})), whole])?;
    write_rows(&gateway, 5000)?;
    let describe = |event: &Value, row: &Value| {
        json!([event["stage"], event["time"], row["id"], row["n"], row["total"]]).to_string()
    };
    let printed = output(&mut gateway.command("run", "--input readings=in.csv")?)?;
    let mut expected = Vec::from_iter(
        printed
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .map(|event| describe(&event, &event["row"])),
    );

    let gateway = gateway.sending_to(&KAFKA.address)?;
    output(&mut gateway.command("run", "--input readings=in.csv")?)?;
    let mut found = Vec::from_iter(gateway.forwarded(0)?.iter().map(|message| describe(message, message)));
    found.sort();
    expected.sort();
    assert!(expected.len() > 500);
    assert_eq!(found, expected);
    Ok(())
}

#[test]
fn a_file_waits_for_a_full_spool_and_goes_on_after_a_kill() -> Result<()> {
    let link = KAFKA.link()?;
    let gateway = Gateway::new(csv(), &[each_row("value")])?.sending_to(&link.address)?;
    write_rows(&gateway, 40_000)?;
    link.set(Quality::Down);
    let flags = "--input readings=in.csv --spool-size 256Ki";
    let agent = gateway.launch(flags)?;
    agent.await_metric("spool_full", "", 1)?;
    assert!(agent.metric("records_total", "")? < 40_000 && agent.metric("spool_bytes", "")? < 320 << 10);
    drop(agent);
    link.set(Quality::Up);
    assert!(gateway.launch(flags)?.server.await_exit()?.success());
    assert_eq!(column(&gateway.forwarded(0)?, "value"), Vec::from_iter(0..40_000));
    Ok(())
}

#[test]
fn a_file_that_no_stage_reads_does_not_make_another_repeat() -> Result<()> {
    let mut gateway = Gateway::new(csv(), &[each_row("value")])?.sending_to(&KAFKA.address)?;
    let mut spare = csv();
    spare["name"] = "spare".into();
    gateway.spec["sources"].as_array_mut().unwrap().push(spare);
    write_rows(&gateway, 100)?;
    for _ in 0..2 {
        output(&mut gateway.command("run", "--input readings=in.csv --input spare=in.csv")?)?;
    }
    assert_eq!(column(&gateway.forwarded(0)?, "value"), Vec::from_iter(0..100));
    Ok(())
}

#[test]
fn a_csv_on_standard_input_is_read_by_its_header() -> Result<()> {
    let gateway = Gateway::new(csv(), &[each_row("value")])?.sending_to(&KAFKA.address)?;
    let mut agent = gateway.launch("--input readings=-")?;
    write!(agent.server.input().unwrap(), "id,time,value\na,{START_S},2\nb,{START_S},3\n")?;
    assert!(agent.server.await_exit()?.success());
    assert_eq!(column(&gateway.forwarded(0)?, "value"), [2, 3]);
    Ok(())
}

#[test]
fn standard_input_needs_no_times() -> Result<()> {
    let gateway = Gateway::new(
        json!({"key": "id", "udp": {"listen": "127.0.0.1:1"}}),
        &[totals("q", json!({"size": "3650d"}))],
    )?;
    let mut agent = gateway.launch("--input readings=-")?;
    let [first, second] = [2, 3].map(|value| json!({"id": "a", "value": value}));
    write!(agent.server.input().unwrap(), "{first}\n\n{}\n{second}", "x".repeat(100_000))?;
    assert!(agent.server.await_exit()?.success());
    assert_eq!(agent.rows(1)?, [json!({"id": "a", "n": 2, "total": 5})]);
    Ok(())
}
