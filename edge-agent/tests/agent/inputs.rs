//! Each connector, with a peer that is not ours where there is one.

use std::{
    fs,
    io::Write,
    net::{TcpListener, TcpStream, UdpSocket},
};

use ebbway_e2e::{
    kafka, mosquitto,
    server::{Server, command, free_port},
    tool,
};

use crate::harness::*;

#[test]
fn mqtt_topics_give_fields_and_bad_messages_are_kept() -> Result<()> {
    let mut broker = Mosquitto::start()?;
    broker.publish_with("plant/old/retained", "-l -r", "1\n")?;
    let source = json!({"key": "id", "mqtt": {"broker": broker.address, "topics": ["plant/{line}/{id}", "yard/+/{id}/#"]}});
    let gateway = Gateway::new(source, &[each_row("line, id, value")])?;
    let agent = gateway.start("--state state")?;
    broker.publish(
        "plant/a/p1",
        [r#"{"value": 1, "id": "other"}"#, "2.5", "not json", r#"[{"value": 3}, {"value": 4}]"#],
    )?;
    broker.publish_with(r#"plant/"\/p2"#, "-s", "{\n  \"value\": 5\n}\n")?;
    broker.publish_with("plant/a/p3", "-s", &"7".repeat(1 << 20))?;
    broker.publish(&format!("plant/a/{}", "x".repeat(9000)), [json!(vec![1; 9000])])?;
    broker.publish("office/a/p4", [0])?;
    agent.rows(5)?;
    broker.restart()?;
    agent.server.await_log("trying again")?;
    agent.await_ready(true)?;
    broker.publish_with("yard/x/p5/deep/er", "-l -q 0", "true\n")?;
    let rows = Vec::from_iter(agent.rows(6)?.iter().map(|row| json!([row["line"], row["id"], row["value"]])));
    let expected = json!([
        ["a", "p1", 1],
        ["a", "p1", 2.5],
        ["a", "p1", 3],
        ["a", "p1", 4],
        ["\"\\", "p2", 5],
        [null, "p5", 1]
    ]);
    assert_eq!(json!(rows), expected);
    let rejected = fs::read_to_string(gateway.path("state/rejected.jsonl"))?;
    assert!(
        rejected.contains("on plant/a/p1: it is not JSON")
            && rejected.contains("longer than 64 KiB")
            && rejected.contains("over 512 KiB"),
        "{rejected}"
    );
    Ok(())
}

/// A gateway that has TLS and a login on both sides.
pub fn secured(broker: &Mosquitto, stages: &[Value]) -> Result<Gateway> {
    let mut gateway =
        Gateway::new(dated_mqtt(&broker.secure_address), stages)?.sending_to(&KAFKA.secure_address)?;
    let [mqtt_ca, kafka_ca] = [("a", broker.certificate()), ("b", KAFKA.folder.join("cert.pem"))]
        .map(|(key, path)| gateway.secret(key, fs::read(path)?));
    let sasl = json!({"mechanism": "SCRAM-SHA-256", "username": kafka::USER, "password": gateway.secret("kafka", kafka::PASSWORD)?});
    gateway.spec["connections"]["kafka"] =
        json!({"brokers": [KAFKA.secure_address], "tls": {"ca": kafka_ca?}, "sasl": sasl});
    gateway.spec["sources"][0]["mqtt"] = json!({
        "broker": broker.secure_address, "topics": ["plant/{id}"], "tls": {"ca": mqtt_ca?},
        "username": mosquitto::USER, "password": gateway.secret("mqtt", mosquitto::PASSWORD)?,
    });
    Ok(gateway)
}

#[test]
fn wrong_passwords_are_named_and_a_reload_takes_new_ones() -> Result<()> {
    let broker = Mosquitto::start()?;
    let mut gateway = secured(&broker, &[each_row("value")])?;
    gateway.secret("mqtt", "wrong-password")?;
    gateway.secret("kafka", "wrong-password")?;
    let agent = gateway.launch("")?;
    agent.server.await_log("NotAuthorized")?;
    gateway.secret("mqtt", mosquitto::PASSWORD)?;
    agent.reload()?;
    agent.await_ready(true)?;
    broker.publish("plant/a", [reading(0, 7)])?;
    agent.server.await_log("invalid credentials")?;
    gateway.secret("kafka", kafka::PASSWORD)?;
    agent.reload()?;
    assert_eq!(column(&gateway.forwarded(1)?, "value"), [7]);

    gateway.spec["sources"][0]["mqtt"]["tls"] = json!({});
    gateway.save()?;
    agent.reload()?;
    agent.server.await_log("certificate verify failed")?;
    let stored = fs::read(gateway.path(&format!("home/ebbway-edge/{}/state.redb", gateway.name)))?;
    for text in [agent.server.log(), String::from_utf8_lossy(&stored).into()] {
        assert!(
            ["wrong-password", kafka::PASSWORD, mosquitto::PASSWORD]
                .iter()
                .all(|secret| !text.contains(secret))
        );
    }
    Ok(())
}

const MODBUS_SERVER: &str = "
import struct, sys
from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
def words(form, value): return list(struct.unpack(f'>{struct.calcsize(form) // 2}H', struct.pack('>' + form, value)))
def bits(*values): return [SimData(0, values=list(values), datatype=DataType.BITS)]
def registers(*values): return [SimData(0, values=list(values), datatype=DataType.REGISTERS)]
holding = [217, *words('h', -5), *words('f', 0.1), *words('i', -70000)[::-1], *words('d', 1e100), *range(200)]
units = [SimDevice(id, (bits(False, True), bits(True), registers(*holding), registers(10 * id))) for id in (1, 2)]
StartTcpServer(units, address=('127.0.0.1', int(sys.argv[1])))
";

#[test]
fn modbus_registers_are_decoded_and_polled_again_after_a_restart() -> Result<()> {
    let mut registers = vec![
        json!({"name": "celsius", "address": 0, "scale": 0.1}),
        json!({"name": "small", "address": 1, "type": "i16"}),
        json!({"name": "single", "address": 2, "type": "f32"}),
        json!({"name": "swapped", "address": 4, "type": "i32", "lowWordFirst": true}),
        json!({"name": "wide", "address": 6, "type": "f64"}),
        json!({"name": "level", "address": 0, "table": "input", "offset": -1}),
        json!({"name": "running", "address": 1, "table": "coil"}),
        json!({"name": "door", "address": 0, "table": "discrete"}),
        json!({"name": "missing", "address": 9000}),
    ];
    registers.extend((0..200).map(|n| json!({"name": format!("r{n}"), "address": 10 + n})));
    let port = free_port()?;
    let source = json!({"modbus": {"address": format!("127.0.0.1:{port}"), "period": "200ms", "units": {"east": 1, "west": 2}, "registers": registers}});
    let gateway = Gateway::new(
        source,
        &[each_row("id, celsius, small, single, swapped, wide, level, running, door, missing, r199")],
    )?;
    let agent = gateway.launch("")?;
    for _ in 0..2 {
        agent.await_ready(false)?;
        let before = agent.rows(0)?.len();
        let mut python = std::process::Command::new(tool("modbus/bin/python"));
        let _server = Server::start(
            python.args(["-c", MODBUS_SERVER, &port.to_string()]),
            &gateway.path("modbus.log"),
        )?;
        agent.await_ready(true)?;
        agent.rows(before + 10)?;
    }
    let expected = |id, level| {
        json!({
            "id": id, "celsius": 21.7, "small": -5, "single": 0.1, "swapped": -70000, "wide": 1e100, "level": level,
            "running": 1, "door": 1, "missing": null, "r199": 199,
        })
    };
    assert_eq!(agent.rows(2)?[..2], [expected("east", 9.0), expected("west", 19.0)]);
    agent.server.await_log("from `missing` on: Illegal data address")
}

const SENTENCES: &str = "2,A*6C\r\n# a comment\n$GPRMC,,V,,,,,,,,,,N*53\r\n\
    $GNRMC,120000.00,A,4830.0000,N,00215.0000,E,10.0,90.0,040127,,,A*42\r\n";

#[test]
fn nmea_comes_from_a_serial_port_that_is_plugged_in_twice() -> Result<()> {
    let (port, folder) = (free_port()?, tempfile::tempdir()?);
    let source = json!({"format": "nmea", "serial": {"device": folder.path().join("tty"), "baud": 4800}});
    let gateway = Gateway::new(source, &[each_row("id, lat, lon, speed")])?;
    let agent = gateway.launch("--name van-7")?;
    for count in 1..=2 {
        let line = format!("socat PTY,link=tty,raw,echo=0 TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr");
        let _cable = Server::start(&mut command(folder.path(), &line), &gateway.path("socat.log"))?;
        let mut receiver = eventually("socat", || Ok(TcpStream::connect(("127.0.0.1", port)).ok()))?;
        agent.await_ready(true)?;
        receiver.write_all(SENTENCES.as_bytes())?;
        agent.await_records(count)?;
        drop((receiver, _cable));
        agent.await_ready(false)?;
    }
    assert_eq!(agent.rows(1)?[0], json!({"id": "van-7", "lat": 48.5, "lon": 2.25, "speed": 18.52}));
    Ok(())
}

#[test]
fn lines_come_over_tcp_either_way_and_over_udp() -> Result<()> {
    let device = TcpListener::bind("127.0.0.1:0")?;
    let [tcp, udp] = [free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
    let mut gateway = Gateway::new(json!({"tcp": {"connect": device.local_addr()?}}), &[each_row("value")])?;
    for (name, mut source) in [
        ("heard", json!({"format": "csv", "columns": ["id", "value"], "tcp": {"listen": tcp}})),
        ("thrown", json!({"udp": {"listen": udp}})),
    ] {
        source["name"] = name.into();
        gateway.spec["sources"].as_array_mut().unwrap().push(source);
        let stage = json!({"name": format!("{name}_rows"), "query": {"sql": format!("SELECT value FROM {name}"), "window": {"rows": 1}}});
        gateway.spec["stages"].as_array_mut().unwrap().push(stage);
    }
    let agent = gateway.start("")?;
    for value in 1..=2 {
        writeln!(device.accept()?.0, "{}", json!({"value": value}))?;
        agent.rows(value)?;
    }
    TcpStream::connect(&tcp)?
        .write_all(format!("ID,Value\r\na,3\ra,{}\na,4\na,55", "9".repeat(200_000)).as_bytes())?;
    agent.rows(4)?;
    UdpSocket::bind("127.0.0.1:0")?.send_to(b"{\"value\":5}\n{\"value\":6}", udp)?;
    assert_eq!(column(&agent.rows(6)?, "value"), [1, 2, 3, 4, 5, 6]);
    assert_eq!(agent.metric("records_total", "rejected")?, 2);
    Ok(())
}
