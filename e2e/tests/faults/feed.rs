//! The load. It keeps a list of all that was acknowledged, and knows what each record is.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::{
    kafka::{self, TIMEOUT},
    server::eventually,
    terminal::{self, Terminal},
};
use ebbway_jt808::message::POSITION;
use jiff::{SignedDuration, Timestamp};
use rdkafka::{
    ClientConfig,
    producer::{BaseProducer, BaseRecord, Producer},
};
use serde_json::{Value, json};

use crate::world::{CARS, World, pause};

const START: &str = "2025-01-06T08:00:00Z";
const VANS: usize = 8;
/// After the last fix every car reports once more, so much later that all before is closed.
const CLOSING: SignedDuration = SignedDuration::from_mins(40);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Good,
    Duplicate,
    Late,
    Rejected,
}

pub struct Sent {
    pub records: Vec<(Kind, String)>,
    /// No event up to this time is still to come.
    pub closed_until: Timestamp,
}

pub struct Feed {
    simulation: Mutex<Command>,
    kafka: ClientConfig,
    terminals: String,
    rate: usize,
    is_over: AtomicBool,
    /// Whoever holds it keeps the cars quiet.
    pub turn: Mutex<()>,
}

impl Feed {
    pub fn new(world: &World, seed: u64) -> Result<Self> {
        let flags = format!(
            "--vehicles {} --seed {seed} --cities 3 --start {START} --duration 30d --format jsonl",
            world.setup.vehicles
        );
        let (simulation, kafka) =
            (world.ebbway(&format!("simulate {flags}"))?.into(), world.brokers.kafka.client());
        Ok(Self {
            simulation,
            kafka,
            terminals: world.terminals.clone(),
            rate: world.setup.rate as usize,
            is_over: false.into(),
            turn: Mutex::default(),
        })
    }

    pub fn end(&self) {
        self.is_over.store(true, Relaxed);
    }

    /// The producer never gives up, so all that it has flushed is acknowledged.
    pub fn cars(&self) -> Result<Sent> {
        let mut settings = self.kafka.clone();
        settings
            .set("partitioner", "murmur2_random")
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", "0");
        let (producer, mut simulation): (BaseProducer, _) =
            (settings.create()?, self.simulation.lock().unwrap().stdout(Stdio::piped()).spawn()?);
        let (mut records, mut latest, mut end) = (Vec::new(), BTreeMap::new(), Timestamp::MIN);
        let mut send = |kind, key: &str, text: String| {
            kafka::send(&producer, BaseRecord::to(CARS).key(key).payload(text.as_bytes()))?;
            records.push((kind, text));
            anyhow::Ok(())
        };
        let dated = |fix: &Value, time: &dyn ToString| {
            json!({"id": fix["id"], "time": time.to_string(), "lon": fix["lon"], "lat": fix["lat"], "speed": 0}).to_string()
        };
        for (number, line) in BufReader::new(simulation.stdout.take().unwrap())
            .lines()
            .enumerate()
            .take_while(|_| !self.is_over.load(Relaxed))
        {
            let (line, fix): (_, Value) =
                line.map(|line| (line.clone(), serde_json::from_str(&line).unwrap()))?;
            let key = fix["id"].as_str().unwrap().to_owned();
            end = fix["time"].as_str().unwrap().parse()?;
            send(Kind::Good, &key, line.clone())?;
            match number % 997 {
                100 => send(Kind::Duplicate, &key, line),
                200 => send(Kind::Late, &key, dated(&fix, &(end - SignedDuration::from_secs(1)))),
                300 => send(Kind::Rejected, &key, dated(&fix, &format!("1970-01-01T00:00:00.{number}Z"))),
                400 => send(Kind::Rejected, &key, dated(&fix, &format!("2099-01-01T00:00:00.{number}Z"))),
                500 => send(Kind::Rejected, &key, format!("{{poison {number}")),
                _ => Ok(()),
            }?;
            latest.insert(key, fix);
            if number % (self.rate / 10) == 0 {
                // While a partition is down the others wait, as one device does not outrun another.
                eventually("Kafka", || Ok(producer.flush(TIMEOUT).ok()))?;
                drop(self.turn.lock());
                pause(0.1);
            }
        }
        simulation.kill().and_then(|()| simulation.wait())?;
        for later in [CLOSING, CLOSING + SignedDuration::from_secs(5)] {
            latest.iter().try_for_each(|(key, fix)| send(Kind::Good, key, dated(fix, &(end + later))))?;
        }
        producer.flush(TIMEOUT)?;
        Ok(Sent { records, closed_until: end + CLOSING / 2 })
    }

    /// As terminals do, each sends a fix again until it is acknowledged. They speed now and then, and stand at the end.
    pub fn vans(&self) -> Result<Vec<String>> {
        let (mut vans, mut records, mut is_last) = ([const { None::<Terminal> }; VANS], Vec::new(), false);
        for step in 0.. {
            let second = START.parse::<Timestamp>()?.as_second() + 10 * step;
            for (van, number) in vans.iter_mut().zip(1..) {
                let speed = if is_last || (step + number) % 7 > 2 { 0 } else { 90 };
                let body = terminal::position(&terminal::fix(second, [100.0, 20.0], speed));
                let mut attempt = || {
                    let mut terminal = van.take().map_or_else(
                        || Terminal::join(&self.terminals, number as u64).map(|(van, _)| van),
                        Ok,
                    )?;
                    terminal.stream.set_read_timeout(Some(Duration::from_secs(5)))?;
                    ensure!(terminal.ask(POSITION, &body)? == 0);
                    anyhow::Ok(terminal)
                };
                *van = Some(
                    eventually("an acknowledgement", || Ok(attempt().ok())).context("a van has given up")?,
                );
                let time = Timestamp::from_second(second)?.to_string();
                records.push(json!({"id": format!("{number:012}"), "time": time, "lon": 100.0, "lat": 20.0, "speed": speed}).to_string());
            }
            if std::mem::replace(&mut is_last, self.is_over.load(Relaxed)) {
                break;
            }
            pause(0.2);
        }
        Ok(records)
    }

    pub fn abort_a_transaction(&self) -> Result<()> {
        let producer: BaseProducer = self
            .kafka
            .clone()
            .set("transactional.id", "aborted")
            .set("partitioner", "murmur2_random")
            .create()?;
        producer.init_transactions(TIMEOUT).and_then(|()| producer.begin_transaction())?;
        let fix = json!({"id": "ghost", "time": START, "lon": 117.0, "lat": 30.0, "speed": 200});
        kafka::send(&producer, BaseRecord::to(CARS).key("ghost").payload(fix.to_string().as_bytes()))?;
        producer.flush(TIMEOUT)?;
        Ok(producer.abort_transaction(TIMEOUT)?)
    }
}
