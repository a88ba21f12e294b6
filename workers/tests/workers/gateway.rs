//! Who a gateway lets in, and how it takes what they send.

use std::{io::Write, net::UdpSocket, time::Duration};

use anyhow::Result;
use ebbway_e2e::{
    link::Quality,
    server::eventually,
    terminal::{self, Terminal, batch, frame, header, position},
};
use ebbway_jt808::{Frame, Header, Location, Part, Reader, message::*};
use serde_json::{Value, json};

use crate::harness::*;

const VAN: u64 = 13_800_138_000;
const ANY_PORT: &str = "127.0.0.1:0";

fn at_depot(second: i64) -> Location<'static> {
    terminal::fix(START_S + second, [DEPOT, 31.2], 0)
}

fn raw_messages(site: &Site) -> Result<Vec<Value>> {
    KAFKA.read(&format!("ebbway.{}.messages", site.name))
}

#[test]
fn only_an_enrolled_terminal_gets_a_code_and_only_once() -> Result<()> {
    let site = Site::of_terminals(json!({}))?;
    let ((gateway, first), (_other, second)) = (site.gateway(ANY_PORT)?, site.gateway(ANY_PORT)?);
    let mut stranger = Terminal::connect(&first, VAN)?;
    assert_eq!(stranger.register()?, Err(4));
    for (id, body) in [
        (AUTHENTICATE, Vec::new()),
        (AUTHENTICATE, VAN.to_string().into()),
        (POSITION, position(&at_depot(0))),
    ] {
        assert_eq!(stranger.ask(id, &body)?, 1);
    }
    site.ebbway(&format!("terminal enrol site.yaml {VAN}"))?;
    let (mut van, code) = eventually("the enrolment", || Ok(Terminal::join(&first, VAN).ok()))?;
    assert_eq!(stranger.register()?, Err(3));
    van.number += 1;
    assert_eq!(van.ask(POSITION, &position(&at_depot(0)))?, 1);
    assert_eq!(
        (KAFKA.size(&site.name)?, gateway.metric("ebbway_gateway_frames_total", "foreign")?),
        (0, 1.0)
    );

    let logs_in =
        |address: &str| Terminal::connect(address, VAN)?.ask(AUTHENTICATE, &code).map(|result| result == 0);
    eventually("the other gateway to know the code", || Ok(logs_in(&second)?.then_some(())))?;
    let (_restarted, third) = site.gateway(ANY_PORT)?;
    assert!(logs_in(&third)?);
    let stored = json!([KAFKA.read(&format!("ebbway.{}.terminals", site.name))?, raw_messages(&site)?])
        .to_string()
        + &gateway.server.log();
    assert!(
        code.len() == 16 && !stored.contains(str::from_utf8(&code)?) && !stored.contains(&hex::encode(&code))
    );

    site.ebbway(&format!("terminal reset site.yaml {VAN}"))?;
    assert!(van.is_closed() && !logs_in(&first)?);
    let (mut van, _) = Terminal::join(&first, VAN)?;
    site.ebbway(&format!("terminal remove site.yaml {VAN}"))?;
    assert!(van.is_closed());
    assert_eq!(Terminal::connect(&first, VAN)?.register()?, Err(4));
    Ok(())
}

#[test]
fn a_terminal_that_reconnects_a_thousand_times_has_one_connection() -> Result<()> {
    let site = Site::of_terminals(json!({"enrolled": [VAN.to_string()]}))?;
    let (gateway, address) = site.gateway(ANY_PORT)?;
    let (mut older, code) = Terminal::join(&address, VAN)?;
    for _ in 0..1000 {
        let mut newer = Terminal::connect(&address, VAN)?;
        assert!(newer.ask(AUTHENTICATE, &code)? == 0 && older.is_closed());
        older = newer;
    }
    assert_eq!(older.ask(HEARTBEAT, &[])?, 0);
    assert_eq!(gateway.metric("ebbway_gateway_closed_total", "replaced")?, 1000.0);
    eventually("the count", || Ok((gateway.metric("ebbway_gateway_connections", "")? == 1.0).then_some(())))
}

#[test]
fn idle_silent_and_babbling_connections_are_closed_and_crowd_no_terminal_out() -> Result<()> {
    let site = Site::of_terminals(json!({"enrolment": "open", "idleTimeout": "4s", "maxConnections": 4}))?;
    let (gateway, address) = site.gateway(ANY_PORT)?;
    for noise in [frame(VAN, HEARTBEAT, 0, &[]).repeat(40), vec![1; 200_000]] {
        let mut babbler = Terminal::connect(&address, VAN)?;
        _ = babbler.stream.write_all(&noise);
        assert!(babbler.is_closed());
    }
    assert_eq!(gateway.metric("ebbway_gateway_closed_total", "idle")?, 0.0);
    let mut silent = (0..20).map(|_| Terminal::connect(&address, VAN)).collect::<Result<Vec<_>>>()?;
    let (mut van, _) = Terminal::join(&address, VAN)?;
    assert!(silent.iter_mut().chain([&mut van]).all(Terminal::is_closed));
    assert_eq!(
        ["crowded", "idle"].map(|kind| gateway.metric("ebbway_gateway_closed_total", kind).unwrap()),
        [17.0, 4.0]
    );
    Ok(())
}

#[test]
fn a_position_is_acknowledged_only_once_kafka_has_it() -> Result<()> {
    let (mut site, link) = (Site::of_terminals(json!({"enrolment": "open"}))?, KAFKA.link()?);
    site.spec["connections"]["kafka"]["brokers"] = json!([link.address]);
    let (_gateway, address) = site.gateway(ANY_PORT)?;
    let (mut van, _) = Terminal::join(&address, VAN)?;
    link.set(Quality::Down);
    van.say(POSITION, &position(&at_depot(0)))?;
    van.stream.set_read_timeout(Some(Duration::from_secs(2)))?;
    assert!(van.hear().is_err());
    link.set(Quality::Up);
    van.stream.set_read_timeout(Some(Duration::from_secs(90)))?;
    assert_eq!(van.hear()?.1[2..], [2, 0, 0]);
    assert_eq!(KAFKA.read(&site.name)?[0]["time"], "2025-10-09T09:00:00Z");
    Ok(())
}

#[test]
fn batches_parts_obd_values_and_other_messages_all_arrive() -> Result<()> {
    let obd = json!([{"name": "rpm", "extra": 0x81}, {"name": "volts", "passThrough": 0x41, "column": 1}]);
    let site =
        Site::of_terminals(json!({"enrolment": "open", "obd": obd, "zones": {VAN.to_string(): "+09:00"}}))?;
    let (_gateway, address) = site.gateway(ANY_PORT)?;
    let (mut van, _) = Terminal::join(&address, VAN)?;
    van.say(ASK_TIME, &[])?;
    assert_eq!(van.hear().map(|(header, body)| (header.message_id, body.len()))?, (TIME, 6));
    assert_eq!(
        [van.ask(PASS_THROUGH, b"\x41$OBD-RT,12.5")?, van.ask(0x5501, &[0x7e])?, van.ask(POSITION, &[1])?],
        [0, 0, 2]
    );
    assert_eq!(van.ask(POSITION, &position(&Location { extras: &[0x81, 2, 3, 0], ..at_depot(0) }))?, 0);

    let body = batch(&Vec::from_iter((1..=90).map(at_depot)), true);
    let send_part = |van: &mut Terminal, index: u16| {
        let (header, mut wire) =
            (Header { part: Some(Part { total: 3, index }), ..header(VAN, BATCH, 100 + index) }, Vec::new());
        Frame { header, body: body.chunks(1000).nth(usize::from(index) - 1).unwrap() }.encode(&mut wire);
        van.stream.write_all(&wire)
    };
    [1, 3].into_iter().try_for_each(|index| send_part(&mut van, index))?;
    assert_eq!(
        van.hear().map(|(header, body)| (header.message_id, body))?,
        (RESEND_PARTS, vec![0, 101, 1, 0, 2])
    );
    send_part(&mut van, 2)?;
    assert_eq!(
        [van.hear()?, van.hear()?, van.hear()?].map(|(_, body)| (body[1], body[4])),
        [(101, 0), (103, 0), (102, 0)]
    );

    let records = KAFKA.read(&site.name)?;
    assert_eq!(
        json!([records[0]["time"], records[0]["rpm"], records[0]["volts"]]),
        json!(["2025-10-09T08:00:00Z", 768, 12.5])
    );
    assert!(
        records.len() == 91
            && records[1..].iter().all(|record| record["backlog"] == true && record["volts"].is_null())
    );
    let raw = raw_messages(&site)?;
    assert_eq!(
        Vec::from_iter(raw.iter().map(|message| message["messageId"].clone())),
        [REGISTER, PASS_THROUGH, 0x5501, POSITION]
    );
    assert_eq!(json!([raw[0]["registration"]["plate"], raw[2]["body"]]), json!(["TEST", "7e"]));
    Ok(())
}

#[test]
fn udp_has_the_same_rules() -> Result<()> {
    let site = Site::of_terminals(json!({"enrolled": [VAN.to_string()], "udp": true}))?;
    let (_gateway, address) = site.gateway(ANY_PORT)?;
    let ask = |socket: &UdpSocket, id, body: &[u8]| {
        let (mut datagram, mut answer) = ([0; 100], Vec::new());
        socket.set_read_timeout(Some(Duration::from_secs(90)))?;
        socket.send_to(&frame(VAN, id, 1, body), &address)?;
        let length = socket.recv(&mut datagram)?;
        Reader::default().read(&datagram[..length], |frame| answer = frame.unwrap().body.to_vec());
        anyhow::Ok(answer)
    };
    let (van, other, report) =
        (UdpSocket::bind(ANY_PORT)?, UdpSocket::bind(ANY_PORT)?, position(&at_depot(0)));
    let code = ask(&van, REGISTER, &[0; 37])?.split_off(3);
    assert_eq!(
        [
            ask(&van, AUTHENTICATE, &code)?[4],
            ask(&van, POSITION, &report)?[4],
            ask(&other, POSITION, &report)?[4]
        ],
        [0, 0, 1]
    );
    assert_eq!(KAFKA.read(&site.name)?.len(), 1);
    Ok(())
}
