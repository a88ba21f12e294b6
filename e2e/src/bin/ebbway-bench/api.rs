//! The API under load, while every vehicle reports every 6 s.

use std::{
    io::Read,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ebbway_e2e::{api::Api, kafka, measure::Usage, server::Server};
use rdkafka::producer::{BaseRecord, Producer};

use crate::{Load, calls, servers::Servers};

const PERIOD_S: f64 = 6.0;
const SPELL: Duration = Duration::from_secs(15);
const CALLERS: u32 = 8;
const LISTENERS: usize = 100;

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn report(servers: &Servers, vehicles: u32, is_over: &AtomicBool) -> Result<()> {
    let (producer, started) = (servers.kafka.producer()?, Instant::now());
    for count in (0u32..).take_while(|_| !is_over.load(Relaxed)) {
        if count % 32 == 0 {
            thread::sleep(
                Duration::from_secs_f64(f64::from(count) * PERIOD_S / f64::from(vehicles))
                    .saturating_sub(started.elapsed()),
            );
            producer.poll(Duration::ZERO);
        }
        let (key, lon) = (format!("car-{}", count % vehicles), 117.0 + f64::from(count / vehicles) * 1e-3);
        let fix =
            format!(r#"{{"id":"{key}","time":{},"lon":{lon:.6},"lat":30.123456,"speed":57.5}}"#, now_ms());
        kafka::send(&producer, BaseRecord::to("fixes").key(key.as_str()).payload(fix.as_bytes()))?;
    }
    Ok(producer.flush(kafka::TIMEOUT)?)
}

/// `work` gives a time in milliseconds for each answer.
fn show(name: &str, server: &Server, work: impl FnOnce(Instant) -> Result<Vec<f64>>) -> Result<()> {
    let started = Instant::now();
    let (before, mut times_ms) = (Usage::so_far(&[server.id()], started)?, work(started + SPELL)?);
    let Usage { cpu_s, wall_s, peak_mib } = Usage::so_far(&[server.id()], started)?;
    times_ms.sort_by(f64::total_cmp);
    let ([median, p99], rate) =
        ([50, 99].map(|percent| times_ms[times_ms.len() * percent / 100]), times_ms.len() as f64 / wall_s);
    println!(
        "| {name} | {rate:.0} | {median:.1} ms | {p99:.1} ms | {:.2} | {peak_mib:.0} MiB |",
        (cpu_s - before.cpu_s) / wall_s
    );
    Ok(())
}

fn call(api: &Api, callers: u32, end: Instant, path: impl Fn(u32) -> String + Sync) -> Result<Vec<f64>> {
    let caller = |first: u32| {
        let time = |turn: u32| Ok(calls::time(api, &format!("GET {}", path(turn)), None, 200)?.0);
        (first..)
            .step_by(callers as usize)
            .take_while(|_| Instant::now() < end)
            .map(time)
            .collect::<Result<Vec<_>>>()
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..callers).map(|first| scope.spawn(move || caller(first))));
        Ok(threads.into_iter().filter_map(|thread| thread.join().ok()).collect::<Result<Vec<_>>>()?.concat())
    })
}

/// One of the listeners reads what it gets, and times it from the fix's sending.
fn listen(api: &Api, end: Instant) -> Result<Vec<f64>> {
    thread::scope(|scope| {
        for _ in 1..LISTENERS {
            let (mut stream, mut bytes) =
                (api.request("GET stream")?.send()?.error_for_status()?, vec![0; 64 << 10]);
            scope.spawn(move || {
                while Instant::now() < end && stream.read(&mut bytes).is_ok_and(|length| length > 0) {}
            });
        }
        let age = |(name, item): (String, serde_json::Value)| {
            ensure!(name == "positions", "the stream has a {name}");
            Ok((now_ms() - item[1].as_i64().unwrap_or(0)) as f64)
        };
        api.stream("")?.take_while(|_| Instant::now() < end).map(age).collect()
    })
}

pub fn measure(load: Load, folder: &Path) -> Result<()> {
    let servers = Servers::start(folder)?;
    under_load(&servers, load.vehicles)?;
    calls::measure(&servers, load, folder)
}

fn under_load(servers: &Servers, vehicles: u32) -> Result<()> {
    let (_worker, (server, api)) = (servers.launch("worker")?, servers.api()?);
    let is_over = AtomicBool::new(false);
    let measure = || {
        api.await_answer(&format!("vehicles/car-{}", vehicles - 1), |vehicle| vehicle["from"] == "live")?;
        println!("\nThe API, while {vehicles} vehicles report every {PERIOD_S} s.\n");
        println!(
            "| | A second | Median | p99 | The API's cores | Its peak RSS so far |\n|---|--:|--:|--:|--:|--:|"
        );
        let vehicle = |turn: u32| turn.wrapping_mul(7919) % vehicles;
        show(&format!("The latest state, for {CALLERS} callers"), &server, |end| {
            call(&api, CALLERS, end, |turn| format!("vehicles/car-{}", vehicle(turn)))
        })?;
        show(&format!("Positions, to each of {LISTENERS} streams"), &server, |end| listen(&api, end))?;
        show("A search", &server, |end| {
            call(&api, 1, end, |turn| format!("vehicles?search=r{}", vehicle(turn)))
        })?;
        show("10,000 vehicles in an area", &server, |end| {
            call(&api, 1, end, |_| "vehicles?bbox=116,29,119,31&limit=10000".into())
        })
    };
    thread::scope(|scope| {
        let reports = scope.spawn(|| report(servers, vehicles, &is_over));
        let result = measure();
        is_over.store(true, Relaxed);
        result.and(reports.join().unwrap_or(Ok(())))
    })
}
