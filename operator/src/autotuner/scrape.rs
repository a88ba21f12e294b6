//! Gathers the workers' reports, and finds what they have grown by.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ebbway_local::managed::{PartitionReport, REPORT_PATH, Report};
use ebbway_sdo::tuning::Usage;
use futures::{StreamExt, stream};
use reqwest::{Client, redirect::Policy};

use crate::names::PORT;

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPORT_BYTES: usize = 1 << 20;
const CONCURRENCY: usize = 32;

pub fn client() -> reqwest::Result<Client> {
    // It speaks no TLS, and the system's authorities would take megabytes.
    Client::builder()
        .timeout(TIMEOUT)
        .no_proxy()
        .redirect(Policy::none())
        .pool_max_idle_per_host(0)
        .tls_certs_only([])
        .build()
}

async fn fetch(client: &Client, address: IpAddr) -> Result<Report> {
    let url = format!("http://{}{REPORT_PATH}", SocketAddr::new(address, PORT));
    let (mut response, mut body) = (client.get(url).send().await?.error_for_status()?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_REPORT_BYTES, "the report is too large");
    }
    Ok(serde_json::from_slice(&body)?)
}

/// What all the workers that answered have done since they last did.
#[derive(Default)]
pub struct Harvest {
    pub usage: Usage,
    pub records_per_second: Option<f64>,
    pub partitions: Vec<PartitionReport>,
    pub unanswered: usize,
}

impl Harvest {
    /// The median, so that no one partition's clock sets the time of day.
    pub fn now_us(&self) -> Option<i64> {
        let mut times = Vec::from_iter(self.partitions.iter().filter_map(|partition| partition.now_us));
        times.sort_unstable();
        times.get(times.len() / 2).copied()
    }
}

#[derive(Default)]
pub struct Scraper {
    latest: HashMap<IpAddr, (Instant, Report)>,
}

impl Scraper {
    pub async fn scrape(&mut self, client: &Client, addresses: &[IpAddr]) -> Harvest {
        self.latest.retain(|address, _| addresses.contains(address));
        let mut harvest = Harvest::default();
        let mut answers = stream::iter(addresses)
            .map(async |&address| (address, fetch(client, address).await))
            .buffer_unordered(CONCURRENCY);
        while let Some((address, answer)) = answers.next().await {
            match answer {
                Ok(report) => self.add(address, report, Instant::now(), &mut harvest),
                Err(_) => harvest.unanswered += 1,
            }
        }
        harvest
    }

    /// The first report of a process is only a baseline: what it has counted may be from any time of day.
    fn add(&mut self, address: IpAddr, mut report: Report, now: Instant, harvest: &mut Harvest) {
        harvest.partitions.append(&mut report.partitions);
        if let Some((then, before)) =
            self.latest.get(&address).filter(|(_, before)| before.started_at_us == report.started_at_us)
        {
            harvest.usage.add(&report.usage.since(&before.usage), 1.0);
            *harvest.records_per_second.get_or_insert(0.0) +=
                report.records.saturating_sub(before.records) as f64 / (now - *then).as_secs_f64();
        }
        self.latest.insert(address, (now, report));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_has_restarted_is_not_taken_for_one_that_went_back() {
        let (mut scraper, start) = (Scraper::default(), Instant::now());
        let mut growth = |second, started_at_us, records| {
            let (mut report, mut harvest) =
                (Report { started_at_us, records, ..Report::default() }, Harvest::default());
            (0..records).for_each(|_| report.usage.gaps.record(1000));
            scraper.add([10, 0, 0, 1].into(), report, start + Duration::from_secs(second), &mut harvest);
            (harvest.usage.gaps.count(), harvest.records_per_second)
        };
        assert_eq!(growth(0, 1, 500), (0.0, None));
        assert_eq!(growth(10, 1, 600), (100.0, Some(10.0)));
        assert_eq!(growth(20, 2, 30), (0.0, None));
        assert_eq!(growth(40, 2, 70), (40.0, Some(2.0)));
    }
}
