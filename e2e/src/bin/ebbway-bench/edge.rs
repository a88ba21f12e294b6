//! The static build of the edge agent, with `examples/gateway.yaml`, a real Mosquitto and a real Kafka.

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::{
    built,
    kafka::{self, Kafka},
    measure::{Usage, median},
    mosquitto::{self, Mosquitto},
    repository,
    server::{Server, eventually, output},
};
use futures::FutureExt;
use rumqttc::{AsyncClient, Client, Event, MqttOptions, NetworkOptions, Packet, PubAck, QoS};
use serde_json::json;

use crate::Load;

const SENSORS: u64 = 100;
const QUEUED: u64 = 500_000;
const LIVE_S: u64 = 75;
const BACKLOG_S: u64 = 4 * 3600;

/// Unpacked from its tarball, as on a gateway. Linux maps a file that the linker has just written in far larger pieces.
pub fn program(folder: &Path) -> Result<PathBuf> {
    let name = format!("ebbway-edge-{}-{}", env!("CARGO_PKG_VERSION"), env::consts::ARCH);
    if !folder.join(&name).exists() {
        output(
            Command::new("tar").arg("xf").arg(built(&format!("edge/{name}.tar.gz"))?).current_dir(folder),
        )?;
    }
    Ok(folder.join(name).join("ebbway-edge").canonicalize()?)
}

fn options(id: &str, broker: &Mosquitto) -> Result<MqttOptions> {
    let (host, port) = broker.address.split_once(':').context("the broker has no port")?;
    Ok(MqttOptions::new(id, host, port.parse()?))
}

/// Each sensor reports at each step. Returns when the broker has it all.
fn publish(broker: &Mosquitto, steps: u64, step_ms: u64, is_paced: bool) -> Result<()> {
    let (client, mut connection) = Client::new(options("sensors", broker)?, 64);
    thread::scope(|scope| {
        let sender = scope.spawn(move || {
            let (started, start_ms) = (Instant::now(), jiff::Timestamp::now().as_millisecond() as u64 - if is_paced { 0 } else { steps * step_ms });
            for number in 0..steps * SENSORS {
                let (sensor, after_ms, noise) = (number % SENSORS, number / SENSORS * step_ms, number.wrapping_mul(0x9e37_79b9) % 1009);
                if is_paced {
                    thread::sleep(Duration::from_millis(after_ms).saturating_sub(started.elapsed()));
                }
                let reading = json!({"time": start_ms + after_ms, "celsius": (600 + noise % 200) as f64 / 10.0, "bar": noise as f64 / 100.0});
                client.publish(format!("plant/line-{}/sensor-{sensor}", sensor % 5), QoS::AtLeastOnce, false, reading.to_string())?;
            }
            anyhow::Ok(client)
        });
        let acks = connection
            .iter()
            .filter(|event| matches!(event, Ok(Event::Incoming(Packet::PubAck(_))) | Err(_)));
        acks.take((steps * SENSORS) as usize)
            .try_for_each(|ack| ack.map(drop).map_err(anyhow::Error::from))?;
        sender.join().ok().context("the sender has failed")?.map(drop)
    })
}

struct Site<'a> {
    kafka: &'a Kafka,
    broker: Mosquitto,
    folder: tempfile::TempDir,
    is_secure: bool,
}

impl<'a> Site<'a> {
    fn new(kafka: &'a Kafka, folder: &Path, is_secure: bool) -> Result<Self> {
        Ok(Self { kafka, broker: Mosquitto::start()?, folder: tempfile::tempdir_in(folder)?, is_secure })
    }

    fn start(&self, is_online: bool) -> Result<Server> {
        let folder = self.folder.path();
        let secret = |key: &str, contents: &[u8]| {
            fs::create_dir_all(folder.join("site"))?;
            fs::write(folder.join("site").join(key), contents).map(|()| json!({"name": "site", "key": key}))
        };
        let (mut mqtt, mut uplink) =
            (json!(self.broker.address).to_string(), json!([self.kafka.address]).to_string());
        if self.is_secure {
            let (ca, password) = (
                secret("a", &fs::read(self.broker.certificate())?)?,
                secret("b", mosquitto::PASSWORD.as_bytes())?,
            );
            mqtt = format!(
                "\"{}\", tls: {{ca: {ca}}}, username: {}, password: {password}",
                self.broker.secure_address,
                mosquitto::USER
            );
            let (ca, password) = (
                secret("c", &fs::read(self.kafka.folder.join("cert.pem"))?)?,
                secret("d", kafka::PASSWORD.as_bytes())?,
            );
            let sasl = json!({"mechanism": "SCRAM-SHA-256", "username": kafka::USER, "password": password});
            uplink = format!("[\"{}\"], tls: {{ca: {ca}}}, sasl: {sasl}", self.kafka.secure_address);
        }
        let text = fs::read_to_string(repository("examples/gateway.yaml"))?
            .replace("key: sensor", "key: sensor\n      time: {field: time}")
            .replace("\"localhost:1883\"", &mqtt)
            .replace("[\"localhost:9092\"]", if is_online { &uplink } else { "[\"127.0.0.1:1\"]" });
        fs::write(folder.join("gateway.yaml"), text)?;
        _ = fs::remove_file(folder.join("log"));
        let mut command = Command::new(program(folder)?);
        command
            .args("run gateway.yaml --state state --secrets . --listen 127.0.0.1:0".split(' '))
            .current_dir(folder);
        let agent = Server::start(&mut command, &folder.join("log"))?;
        agent.await_log("readings: reading").with_context(|| agent.log())?;
        Ok(agent)
    }
}

fn metric(agent: &Server, name: &str, label: &str) -> Result<u64> {
    Ok(agent.metric(&format!("ebbway_edge_{name}"), label)? as u64)
}

fn await_records(agent: &Server, count: u64) -> Result<()> {
    let mut done = 0;
    while done < count {
        done = eventually("more records", || {
            Ok(Some(metric(agent, "records_total", "processed")?).filter(|&now| now > done))
        })?;
    }
    Ok(())
}

fn await_drain(agent: &Server) -> Result<()> {
    eventually("the spool to drain", || Ok((metric(agent, "backlog_events", "")? == 0).then_some(())))
}

fn peak_mib(agent: &Server) -> Result<f64> {
    Ok(Usage::so_far(&[agent.id()], Instant::now())?.peak_mib)
}

fn stop(mut agent: Server) -> Result<()> {
    agent.signal("TERM")?;
    ensure!(agent.await_exit()?.success(), agent.log());
    Ok(())
}

fn memory(kafka: &Kafka, folder: &Path, is_secure: bool) -> Result<()> {
    let (site, with) = (Site::new(kafka, folder, is_secure)?, if is_secure { ", with TLS" } else { "" });
    let agent = site.start(true)?;
    publish(&site.broker, 10 * LIVE_S, 100, true)?;
    await_records(&agent, 10 * LIVE_S * SENSORS)?;
    await_drain(&agent)?;
    let [received, forwarded] =
        ["received_bytes_total", "forwarded_bytes_total"].map(|name| metric(&agent, name, ""));
    println!(
        "| 1,000 readings a second{with} | {:.1} MiB | {} bytes in, {} forwarded |",
        peak_mib(&agent)?,
        received?,
        forwarded?
    );

    let site = Site::new(kafka, folder, is_secure)?;
    let agent = site.start(false)?;
    publish(&site.broker, BACKLOG_S / 5, 5000, false)?;
    await_records(&agent, BACKLOG_S / 5 * SENSORS)?;
    let (events, bytes) = (metric(&agent, "backlog_events", "")?, metric(&agent, "spool_bytes", "")?);
    println!(
        "| Offline, at full speed{with} | {:.1} MiB | {events} events in {bytes} bytes |",
        peak_mib(&agent)?
    );
    stop(agent)?;
    let (agent, started) = (site.start(true)?, Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| publish(&site.broker, 100, 100, true));
        eventually("the backlog", || {
            Ok((metric(&agent, "forwarded_events_total", "")? >= events).then_some(()))
        })?;
        eprintln!("drained in {:.1?}", started.elapsed());
        anyhow::Ok(())
    })?;
    println!("| Draining that backlog beside live readings{with} | {:.1} MiB | |", peak_mib(&agent)?);
    Ok(())
}

/// Writes each message to a file, and syncs and acknowledges when no more are waiting.
async fn subscribe(broker: &Mosquitto, mut file: File, count: u64) -> Result<()> {
    let mut options = options("bare", broker)?;
    options.set_clean_session(false).set_manual_acks(true);
    let (client, mut events) = AsyncClient::new(options, 1);
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    events.set_network_options(network);
    client.try_subscribe("plant/+/+", QoS::AtLeastOnce)?;
    let (mut waiting, mut bytes, mut done, mut is_subscribed) = (Vec::new(), Vec::new(), 0, false);
    while !is_subscribed || done + (waiting.len() as u64) < count {
        let ready = if waiting.is_empty() { Some(events.poll().await) } else { events.poll().now_or_never() };
        let Some(event) = ready else {
            file.write_all(&std::mem::take(&mut bytes))?;
            file.sync_data()?;
            done += waiting.len() as u64;
            let network = events.network.as_mut().context("the connection has gone")?;
            for id in waiting.drain(..) {
                network.write(Packet::PubAck(PubAck::new(id))).await?;
            }
            network.flush().await?;
            continue;
        };
        match event? {
            Event::Incoming(Packet::SubAck(_)) => is_subscribed = true,
            Event::Incoming(Packet::Publish(message)) => {
                bytes.extend([message.topic.as_bytes(), &message.payload].concat());
                waiting.push(message.pkid);
            }
            _ => {}
        }
    }
    Ok(())
}

/// Messages a second, out of a broker's queue.
fn rate(kafka: &Kafka, folder: &Path, is_bare: bool) -> Result<f64> {
    let (site, runtime) = (
        Site::new(kafka, folder, false)?,
        tokio::runtime::Builder::new_current_thread().enable_all().build()?,
    );
    let take = |count| match is_bare {
        true => runtime
            .block_on(subscribe(&site.broker, File::create(site.folder.path().join("bare"))?, count))
            .map(|()| None),
        false => site.start(true).and_then(|agent| await_records(&agent, count).map(|()| Some(agent))),
    };
    take(0)?.map(stop).transpose()?;
    publish(&site.broker, QUEUED / SENSORS, 100, false)?;
    let started = Instant::now();
    let _agent = take(QUEUED)?;
    Ok(QUEUED as f64 / started.elapsed().as_secs_f64())
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    let (kafka, mut rates) = (Kafka::start()?, [Vec::new(), Vec::new()]);
    for _ in 0..load.rounds {
        rates[0].push(rate(&kafka, folder, true)?);
        rates[1].push(rate(&kafka, folder, false)?);
        eprintln!("{rates:.0?}");
    }
    let [bare, agent] = rates.map(median);
    println!("\n| | MQTT messages a second |\n|---|--:|\n| A bare subscriber | {bare:.0} |");
    println!("| `ebbway-edge` | {agent:.0}, or {:.0}% |", 100.0 * agent / bare);
    println!("\n| | Peak RSS | |\n|---|--:|---|");
    [false, true].into_iter().try_for_each(|is_secure| memory(&kafka, folder, is_secure))
}
