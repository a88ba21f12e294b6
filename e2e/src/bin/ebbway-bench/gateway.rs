//! A gateway with real connections and a real Kafka, beside a producer that only sends the same records.

use std::{fs, path::Path, time::Instant};

use anyhow::{Result, ensure};
use ebbway_e2e::{
    kafka::{self, Kafka, TIMEOUT},
    measure::{Usage, median},
    server::Server,
    terminal::{Terminal, batch, fix, position},
};
use ebbway_jt808::message::{AUTHENTICATE, BATCH, POSITION, REGISTER};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::{Load, ebbway};

const CONNECTIONS: u64 = 100_000;
const FIXES: u64 = 1_000_000;
const START_S: i64 = 1_760_000_400;

fn resident_kib(gateway: &Server) -> Result<f64> {
    Ok(Usage::so_far(&[gateway.id()], Instant::now())?.peak_mib * 1024.0)
}

fn cpu_s(id: u32) -> Result<f64> {
    Ok(Usage::so_far(&[id], Instant::now())?.cpu_s)
}

fn join(address: &str, numbers: std::ops::Range<u64>) -> Result<Vec<Terminal>> {
    let mut terminals = numbers
        .map(|number| Terminal::connect(address, 13_900_000_000 + number))
        .collect::<Result<Vec<_>>>()?;
    terminals.iter_mut().try_for_each(|terminal| terminal.say(REGISTER, &[0; 37]))?;
    for terminal in &mut terminals {
        let code = terminal.hear()?.1.split_off(3);
        terminal.say(AUTHENTICATE, &code)?;
    }
    await_acks(&mut terminals).map(|()| terminals)
}

fn await_acks(terminals: &mut [Terminal]) -> Result<()> {
    for terminal in terminals {
        ensure!(terminal.hear()?.1.get(4) == Some(&0), "terminal {} is refused", terminal.number);
    }
    Ok(())
}

/// Each terminal sends one message, and the next only after its acknowledgement. Returns fixes per CPU-second.
fn report(terminals: &mut [Terminal], per_message: u64, gateway: &Server) -> Result<f64> {
    let (before, rounds) =
        (cpu_s(gateway.id())?, (FIXES * per_message.min(4)).div_ceil(terminals.len() as u64 * per_message));
    for round in 0..rounds {
        for terminal in terminals.iter_mut() {
            let place = |step: u64| {
                [
                    110.0 + (terminal.number % 9973) as f64 / 1000.0 + step as f64 * 7.1e-4,
                    30.0 + step as f64 * 3.3e-4,
                ]
            };
            let steps = round * per_message..(round + 1) * per_message;
            let fixes = Vec::from_iter(steps.map(|step| {
                fix(
                    START_S + (6 * step + terminal.number % 6) as i64,
                    place(step),
                    (step * terminal.number % 90) as u16,
                )
            }));
            if let [only] = &fixes[..] {
                terminal.say(POSITION, &position(only))
            } else {
                terminal.say(BATCH, &batch(&fixes, false))
            }?;
        }
        await_acks(terminals)?;
    }
    Ok((rounds * per_message * terminals.len() as u64) as f64 / (cpu_s(gateway.id())? - before))
}

/// With a gateway's settings, one record a message, all made beforehand.
fn bare(kafka: &Kafka, records: &[(String, String)]) -> Result<f64> {
    let settings = [
        ("enable.idempotence", "true"),
        ("compression.type", "lz4"),
        ("partitioner", "murmur2_random"),
        ("linger.ms", "10"),
    ];
    let producer: BaseProducer = settings
        .into_iter()
        .fold(&mut kafka.client(), |config, (name, value)| config.set(name, value))
        .create()?;
    let before = cpu_s(std::process::id())?;
    for (key, record) in records.iter().cycle().take(4 * FIXES as usize) {
        kafka::send(&producer, BaseRecord::to("bare").key(key.as_str()).payload(record.as_bytes()))?;
    }
    producer.flush(TIMEOUT)?;
    Ok(4.0 * FIXES as f64 / (cpu_s(std::process::id())? - before))
}

pub fn compare(load: Load, folder: &Path) -> Result<()> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let (kafka, count) = (Kafka::start()?, CONNECTIONS.min(maximum.unwrap_or(u64::MAX) - 200));
    kafka.create_topic("bare", 16)?;
    let spec = json!({
        "connections": {"kafka": {"brokers": [kafka.address]}},
        "sources": [{"name": "cars", "format": "jt808", "terminals": {"enrolment": "open"}, "kafka": {"topic": "cars"}}],
        "stages": [{"name": "trips", "input": "cars", "trips": {}}],
    });
    let topology = json!({"apiVersion": "ebbway.dev/v1alpha1", "kind": "StreamTopology", "metadata": {"name": "bench"}, "spec": spec});
    fs::write(folder.join("gateway.yaml"), topology.to_string())?;
    let arguments = "gateway gateway.yaml --listen 127.0.0.1:0 --terminals 127.0.0.1:0";
    let gateway = Server::start(ebbway(folder)?.args(arguments.split(' ')), &folder.join("gateway.log"))?;
    let address = gateway.logged_after(" terminals on ")?;
    let mut terminals = join(&address, 0..1)?;
    let empty_kib = resident_kib(&gateway)?;
    for first in (1..count).step_by(1000) {
        terminals.extend(join(&address, first..count.min(first + 1000))?);
    }
    let (quiet_kib, mut rates) = (resident_kib(&gateway)?, [const { Vec::new() }; 4]);
    rates[1].push(report(&mut terminals, 1, &gateway)?);
    let busy_kib = resident_kib(&gateway)?;
    let records = Vec::from_iter(
        kafka
            .read("cars")?
            .iter()
            .map(|record| (record["id"].as_str().unwrap_or_default().to_owned(), record.to_string())),
    );
    ensure!(records.len() as u64 >= FIXES, "the topic lacks fixes that were acknowledged");
    for round in 0..load.rounds {
        rates[0].push(bare(&kafka, &records)?);
        for (index, per_message) in [(1, 1), (2, 10), (3, 30)].into_iter().skip((round == 0).into()) {
            rates[index].push(report(&mut terminals, per_message, &gateway)?);
        }
        eprintln!("{rates:.0?}");
    }
    println!(
        "\n| | RSS | More for each connection |\n|---|--:|--:|\n| One connection | {:.1} MiB | |",
        empty_kib / 1024.0
    );
    for (name, kib) in [("authenticated", quiet_kib), ("all reporting at once", busy_kib)] {
        println!(
            "| {count}, {name} | {:.1} MiB | {:.2} KiB |",
            kib / 1024.0,
            (kib - empty_kib) / count as f64
        );
    }
    let rates = rates.map(median);
    println!("\n| | Fixes per CPU-second | Against the first |\n|---|--:|--:|");
    for (name, rate) in
        ["A bare producer", "A gateway, one fix a message", "Ten", "Thirty"].into_iter().zip(rates)
    {
        println!("| {name} | {rate:.0} | {:.2}× |", rate / rates[0]);
    }
    Ok(())
}
