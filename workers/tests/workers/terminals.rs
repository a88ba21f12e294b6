//! From terminals to events, and back to their drivers.

use std::thread;

use anyhow::Result;
use ebbway_e2e::{
    server::{eventually, free_port},
    terminal::{self, Terminal, position},
};
use ebbway_jt808::{Location, message::*};
use serde_json::{Value, json};

use crate::harness::*;

const VAN: u64 = 13_800_138_000;

fn with_warnings(settings: Value) -> Result<Site> {
    let mut site = Site::of_terminals(settings)?;
    site.add_sink(json!({"name": "warn", "driver": {"texts": {"overspeed.start": "限速 {limit} km/h"}}}));
    Ok(site)
}

fn report(seconds_ago: i64, speed_kmh: u16) -> Vec<u8> {
    position(&terminal::fix(jiff::Timestamp::now().as_second() - seconds_ago, [AWAY, 31.2], speed_kmh))
}

#[test]
fn a_warning_follows_its_driver_to_another_gateway_and_an_old_one_is_not_sent() -> Result<()> {
    let site = with_warnings(json!({"enrolment": "open"}))?;
    let ((_first, first), (_second, second)) = (site.gateway("127.0.0.1:0")?, site.gateway("127.0.0.1:0")?);
    let (mut van, code) = Terminal::join(&first, VAN)?;
    for body in [report(500, 90), report(490, 10), report(1, 90)] {
        assert_eq!(van.ask(POSITION, &body)?, 0);
    }
    drop(van);
    let _worker = site.worker()?;
    site.events(3)?;
    let mut van = Terminal::connect(&second, VAN)?;
    assert_eq!(van.ask(AUTHENTICATE, &code)?, 0);
    assert_eq!(van.text()?, "限速 65 km/h");

    thread::scope(|scope| {
        let commands = scope.spawn(|| {
            anyhow::Ok([
                site.ebbway(&format!("terminal text site.yaml {VAN} hello"))?,
                site.ebbway(&format!("terminal locate site.yaml {VAN}"))?,
            ])
        });
        assert_eq!(van.text()?, "hello");
        let (request, _) = van.hear()?;
        assert_eq!(request.message_id, LOCATE);
        van.say(LOCATED, &[&request.serial.to_be_bytes()[..], &report(0, 33)].concat())?;
        assert_eq!(serde_json::from_str::<Value>(&commands.join().unwrap()?[1])?["speed"], 33.0);
        anyhow::Ok(())
    })?;
    assert!(
        site.ebbway("terminal locate site.yaml 1 --wait 1s")
            .unwrap_err()
            .to_string()
            .contains("is not connected")
    );
    Ok(())
}

#[test]
fn a_date_that_is_1024_weeks_behind_is_corrected_and_a_resent_position_counts_once() -> Result<()> {
    let mut site = Site::of_terminals(json!({"enrolment": "open"}))?;
    site.spec["stages"][1] = json!({"name": "raised", "input": "cars", "alarms": {}});
    let ((_gateway, address), worker) = (site.gateway("127.0.0.1:0")?, site.worker()?);
    let ((mut van, _), now_s) = (Terminal::join(&address, VAN)?, jiff::Timestamp::now().as_second());
    let stale = position(&terminal::fix(now_s - 1024 * 7 * 86_400, [DEPOT, 31.2], 0));
    for body in [&stale, &stale, &position(&Location { alarms: 1, ..Location::default() })] {
        assert_eq!(van.ask(POSITION, body)?, 0);
    }
    site.expect(&["013800138000 fence.enter depot", "013800138000 alarm.start"])?;
    let entry = site.events(2)?.into_values().find(|event| event["type"] == "fence.enter").unwrap();
    assert_eq!(
        json!([entry["time"], entry["timeCorrected"]]),
        json!([jiff::Timestamp::from_second(now_s)?.to_string(), true])
    );
    eventually("the counts", || {
        Ok((["processed", "duplicate", "rejected"]
            .map(|outcome| worker.metric("ebbway_records_total", outcome).unwrap())
            == [1.0; 3])
            .then_some(()))
    })
}

#[test]
fn a_vehicle_is_removed_by_its_terminals_number_without_the_leading_zero() -> Result<()> {
    let site = Site::of_terminals(json!({"enrolment": "open"}))?;
    let ((_gateway, address), _worker) = (site.gateway("127.0.0.1:0")?, site.worker()?);
    let (mut van, _) = Terminal::join(&address, VAN)?;
    let parked = terminal::fix(jiff::Timestamp::now().as_second(), [DEPOT, 31.2], 0);
    assert_eq!(van.ask(POSITION, &position(&parked))?, 0);
    site.events(1)?;
    site.ebbway(&format!("vehicle remove site.yaml {VAN}"))?;
    site.expect(&["013800138000 fence.enter depot", "013800138000 fence.exit depot vehicleRemoved"])
}

#[test]
fn simulated_terminals_lose_nothing_while_their_gateway_is_killed() -> Result<()> {
    const FLEET: &str = "simulate --vehicles 300 --rows 60000 --start 2025-01-06T17:00:00Z";
    let site = Site::of_terminals(json!({"enrolment": "open"}))?;
    let (address, worker) = (format!("127.0.0.1:{}", free_port()?), site.worker()?);
    let (mut gateway, _) = site.gateway(&address)?;
    let mut fleet = site.spawn(&format!("{FLEET} --terminals {address}"), &[])?;
    for _ in 0..3 {
        eventually("positions", || {
            Ok((gateway.metric("ebbway_gateway_positions_total", "")? > 3000.0).then_some(()))
        })?;
        drop(gateway);
        gateway = site.gateway(&address)?.0;
    }
    assert!(fleet.server.await_exit()?.success());
    site.settle()?;
    eventually("each fix once", || {
        Ok((worker.metric("ebbway_records_total", "processed")? == 60_000.0).then_some(()))
    })
}

#[test]
fn a_run_serves_terminals_and_keeps_what_it_has_acknowledged_through_a_kill() -> Result<()> {
    let site = with_warnings(json!({}))?;
    let start = || {
        let run = site.spawn("run site.yaml --state state --terminals 127.0.0.1:0", &[])?;
        run.server.logged_after(" terminals on ").map(|address| (run, address))
    };
    let (run, address) = start()?;
    assert_eq!(Terminal::connect(&address, VAN)?.register()?, Err(4));
    site.ebbway(&format!("terminal enrol site.yaml --state state {VAN}"))?;
    let (mut van, code) = eventually("the enrolment", || Ok(Terminal::join(&address, VAN).ok()))?;
    assert_eq!(van.ask(POSITION, &report(20, 99))?, 0);
    assert_eq!(van.text()?, "限速 65 km/h");
    drop(run);
    let (run, address) = start()?;
    let mut van = Terminal::connect(&address, VAN)?;
    assert_eq!([van.ask(AUTHENTICATE, &code)?, van.ask(POSITION, &report(0, 10))?], [0, 0]);
    run.await_log(r#""peak":99"#)
}
