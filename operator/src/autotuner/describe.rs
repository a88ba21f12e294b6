//! A tuner's state as status. Figures are rounded, so that noise causes few writes.

use ebbway_crds::{ByteSize, Interval, Traffic, Truth, Tuning};
use ebbway_local::managed::PartitionReport;
use ebbway_sdo::tuning::{Goal, Target, Tuner, Verdict};

use super::scrape::Harvest;
use crate::condition::Finding;

pub const SETTLING: &str = "Settling";

fn two_digits(value: f64) -> i64 {
    let unit = 10f64.powi((value.max(10.0).log10().floor() as i32) - 1);
    ((value / unit).round() * unit) as i64
}

fn rate(rate: f64) -> f64 {
    (rate * 10_000.0).round() / 10_000.0
}

fn delay(seconds: f64) -> Interval {
    Interval::from_micros(two_digits(seconds * 1e6))
}

/// `None` while no partition is at work.
fn total(harvest: &Harvest, figure: fn(&PartitionReport) -> u64) -> Option<f64> {
    harvest.partitions.iter().map(|partition| figure(partition) as f64).reduce(|a, b| a + b)
}

pub fn traffic(harvest: &Harvest) -> Option<Traffic> {
    Some(Traffic {
        lag: two_digits(total(harvest, |of| of.lag)?),
        records_per_second: harvest.records_per_second.map(two_digits),
    })
}

pub fn tuning(tuner: &Tuner, harvest: &Harvest, has_a_target: bool) -> Tuning {
    let (window, assessment) = (Interval::from_micros(tuner.window_us()), tuner.assess());
    let Some(bytes) = total(harvest, |of| of.resident_bytes) else {
        return Tuning { window, ..Tuning::default() };
    };
    let unit = if bytes < f64::from(10 << 20) { 1 << 10 } else { 1 << 20 };
    Tuning {
        window,
        applied_window: harvest
            .partitions
            .iter()
            .map(|partition| Interval::from_micros(partition.expiry_us))
            .min(),
        required_hit_rate: has_a_target.then(|| rate(assessment.required_hit_rate)),
        predicted_hit_rate: assessment.predicted_hit_rate.map(rate),
        observed_hit_rate: assessment.observed_hit_rate.map(rate),
        delay: assessment.mean_delay_s.map(delay),
        hit_delay: assessment.delays.map(|delays| delay(delays.hit_s)),
        miss_delay: assessment.delays.map(|delays| delay(delays.miss_s)),
        resident_keys: total(harvest, |of| of.resident_keys).map(two_digits),
        resident_memory: Some(ByteSize(two_digits(bytes / unit as f64).saturating_mul(unit) as u64)),
    }
}

pub fn verdict(goal: &Goal, tuner: &Tuner, harvest: &Harvest) -> Finding {
    if harvest.partitions.is_empty() {
        let why = if harvest.unanswered > 0 {
            "the operator cannot reach port 9464 of any worker"
        } else {
            "no partition is at work"
        };
        return Finding::new(Truth::Unknown, "NoReports", format!("{why}, so the window stays as it is"));
    }
    let target = match goal.target {
        Target::HitRate(rate) => format!("a hit rate of {rate}"),
        Target::MeanDelayS(seconds) => {
            format!("a mean delay of {}", Interval::from_micros((seconds * 1e6).round() as i64))
        }
    };
    let (status, reason, message) = match tuner.assess().verdict {
        Verdict::Met => (Truth::True, "OnTarget", format!("the recent records have met {target}")),
        Verdict::TooLittleData => (
            Truth::Unknown,
            "TooLittleData",
            "too few records have come to judge by, so the window stays as it is".into(),
        ),
        Verdict::Settling => (
            Truth::False,
            SETTLING,
            format!(
                "the window now allows {target}; the misses are from before it applied, or from a restart"
            ),
        ),
        Verdict::NeedsLongerExpiry(needed_us) => {
            let [needed, most] = [needed_us / 1_000_000 * 1_000_000 + 1_000_000, goal.max_expiry_us]
                .map(Interval::from_micros);
            (
                Truth::False,
                "Unreachable",
                format!(
                    "{target} needs a window of {needed}, and `maxExpiry` is {most}: raise that, or relax the target"
                ),
            )
        }
        Verdict::HitsAreTooSlow => (
            Truth::False,
            "Unreachable",
            format!(
                "no window can give {target}, as even hits take longer: relax the target, or give the workers more CPU"
            ),
        ),
        Verdict::Capped => (
            Truth::False,
            "MemoryCap",
            format!(
                "`maxObjects` or `maxMemory` evicts state that {target} needs: raise the cap, or add workers"
            ),
        ),
    };
    Finding::new(status, reason, message)
}
