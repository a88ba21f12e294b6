//! Vans that keep entering and leaving the example's depot, in a time that runs fast.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::Result;
use ebbway_e2e::{
    kafka::{self, TIMEOUT},
    server::eventually,
};
use rand::{RngExt, SeedableRng};
use rdkafka::{
    Message, Offset,
    consumer::Consumer,
    producer::{BaseRecord, Producer},
};
use serde_json::{Value, json};

use crate::harness::KAFKA;

const VANS: usize = 400;
const FIXES_PER_SECOND: f64 = 1000.0;
const START_MS: i64 = 1_736_143_200_000;
/// 80 m and 130 m east of the depot's centre.
const LONGITUDES: [f64; 2] = [117.000_83, 117.001_35];

#[derive(Default)]
struct Shared {
    longest_gap_ms: AtomicI64,
    is_stopped: AtomicBool,
    /// When each fix that must cause an alert was sent, until that alert has come.
    awaited: Mutex<HashMap<(String, i64), Instant>>,
    longest_wait: Mutex<Duration>,
}

pub struct Fleet {
    shared: Arc<Shared>,
    sender: JoinHandle<Result<Sent>>,
}

#[derive(Default)]
pub struct Sent {
    pub lines: Vec<String>,
    pub crossings: usize,
}

impl Fleet {
    pub fn start(longest_gap_s: i64) -> Self {
        let shared = Arc::new(Shared { longest_gap_ms: (longest_gap_s * 1000).into(), ..Shared::default() });
        let (for_sender, for_receiver) = (shared.clone(), shared.clone());
        thread::spawn(move || receive(&for_receiver).unwrap());
        Self { shared, sender: thread::spawn(move || send(&for_sender)) }
    }

    /// Gaps are spread evenly from a second up to this.
    pub fn set_longest_gap(&self, seconds: i64) {
        self.shared.longest_gap_ms.store(seconds * 1000, Relaxed);
    }

    /// Waits for the alerts of all fixes so far. Returns the longest that any has taken since the last call.
    pub fn catch_up(&self) -> Result<Duration> {
        let now = Instant::now();
        eventually("the alerts", || {
            Ok(self.shared.awaited.lock().unwrap().values().all(|sent| *sent > now).then_some(()))
        })?;
        Ok(std::mem::take(&mut self.shared.longest_wait.lock().unwrap()))
    }

    pub fn stop(self) -> Result<Sent> {
        self.shared.is_stopped.store(true, Relaxed);
        self.sender.join().unwrap()
    }
}

fn send(shared: &Shared) -> Result<Sent> {
    let (producer, mut random, started) =
        (KAFKA.producer()?, rand_pcg::Pcg64Mcg::seed_from_u64(1), Instant::now());
    let mut due = BinaryHeap::from_iter((0..VANS).map(|van| Reverse((START_MS + 25 * van as i64, van))));
    let (mut is_inside, mut sent) = ([false; VANS], Sent::default());
    while let Some(Reverse((time_ms, van))) = due.pop().filter(|_| !shared.is_stopped.load(Relaxed)) {
        thread::sleep(
            Duration::from_secs_f64(sent.lines.len() as f64 / FIXES_PER_SECOND)
                .saturating_sub(started.elapsed()),
        );
        let key = format!("van-{van}");
        if random.random_bool(0.1) {
            (is_inside[van], sent.crossings) = (!is_inside[van], sent.crossings + 1);
            shared.awaited.lock().unwrap().insert((key.clone(), time_ms), Instant::now());
        }
        let line = json!({"id": key, "time": time_ms, "lon": LONGITUDES[usize::from(!is_inside[van])], "lat": 30.0, "speed": 5}).to_string();
        kafka::send(&producer, BaseRecord::to("vans.positions").key(&*key).payload(line.as_bytes()))?;
        producer.poll(Duration::ZERO);
        sent.lines.push(line);
        due.push(Reverse((time_ms + random.random_range(1000..=shared.longest_gap_ms.load(Relaxed)), van)));
    }
    producer.flush(TIMEOUT)?;
    Ok(sent)
}

fn receive(shared: &Shared) -> Result<()> {
    let consumer = KAFKA.consumer("alerts")?;
    consumer.assign(&KAFKA.all_partitions("vans.alerts", Offset::Beginning)?)?;
    while !shared.is_stopped.load(Relaxed) {
        let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) else { continue };
        let alert: Value = serde_json::from_slice(message.payload().unwrap_or_default())?;
        let fix = (
            alert["key"].as_str().unwrap().to_owned(),
            alert["time"].as_str().unwrap().parse::<jiff::Timestamp>()?.as_millisecond(),
        );
        if let Some(sent) = shared.awaited.lock().unwrap().remove(&fix) {
            let mut longest = shared.longest_wait.lock().unwrap();
            *longest = sent.elapsed().max(*longest);
        }
    }
    Ok(())
}
