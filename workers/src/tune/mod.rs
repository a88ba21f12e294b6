//! `ebbway tune`: the smallest expiry window that meets a target on recorded data.

mod chart;
mod report;
mod survey;

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use ebbway_crds::{Interval, SdoPolicySpec};
use ebbway_local::{
    TopologyFile, policy,
    run::{InputArgument, trace_accesses},
    text,
};
use ebbway_sdo::tuning::{DEFAULT_HIT_RATE, Delays, Target};
use ebbway_tables::Customs;
use serde::Serialize;

use self::survey::{Findings, Survey};

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, and its SdoPolicy if it has one
    file: PathBuf,
    /// Reads a source from a file, gzipped or not; `-` is standard input; may repeat
    #[arg(long, value_name = "SOURCE=PATH")]
    input: Vec<InputArgument>,
    /// The share of records that should find their state in memory [default: the policy's target, or 0.99]
    #[arg(long, value_name = "RATE", conflicts_with = "target_delay")]
    target_hit_rate: Option<f64>,
    /// The highest mean delay to accept
    #[arg(long, value_name = "DURATION")]
    target_delay: Option<Interval>,
    /// The delay of a record whose state is in memory
    #[arg(long, value_name = "DURATION", requires = "miss_delay")]
    hit_delay: Option<Interval>,
    /// The delay of a record whose state must be loaded
    #[arg(long, value_name = "DURATION", requires = "hit_delay")]
    miss_delay: Option<Interval>,
    /// Prints the answer as JSON
    #[arg(long)]
    json: bool,
    /// Writes an HTML page here, with the whole curve and the keys' activity
    #[arg(long, value_name = "PATH")]
    report: Option<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    required_hit_rate: f64,
    expiry_seconds: f64,
    hit_rate: f64,
    resident_mean: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_seconds: Option<f64>,
    /// With no expiry at all.
    resident_mean_unbounded: f64,
    records: u64,
    keys: u64,
    #[serde(skip)]
    window: Interval,
}

impl Arguments {
    fn delays(&self) -> Result<Option<Delays>> {
        let (Some(hit), Some(miss)) = (self.hit_delay, self.miss_delay) else { return Ok(None) };
        ensure!(hit < miss, "--miss-delay is {miss}, and must be longer than --hit-delay, which is {hit}");
        Ok(Some(Delays { hit_s: hit.0.as_secs_f64(), miss_s: miss.0.as_secs_f64() }))
    }

    fn required_hit_rate(&self, policy: &SdoPolicySpec) -> Result<f64> {
        let asked = self
            .target_delay
            .map(|delay| Target::MeanDelayS(delay.0.as_secs_f64()))
            .or(self.target_hit_rate.map(Target::HitRate));
        match asked
            .or(policy::goal(policy).map(|goal| goal.target))
            .unwrap_or(Target::HitRate(DEFAULT_HIT_RATE))
        {
            Target::HitRate(rate) if (0.0..=1.0).contains(&rate) => Ok(rate),
            Target::HitRate(rate) => {
                bail!("--target-hit-rate is {rate}, and must be from 0 to 1, as in 0.95")
            }
            Target::MeanDelayS(target_s) => {
                let delays = self.delays()?.context("a target delay needs --hit-delay and --miss-delay")?;
                delays
                    .required_hit_rate(target_s)
                    .context("no window can meet a target delay that is under --hit-delay")
            }
        }
    }
}

pub fn tune(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let file = TopologyFile::load(&arguments.file, customs)?;
    let (required_hit_rate, delays) =
        (arguments.required_hit_rate(&file.manifest.policy)?, arguments.delays()?);
    let findings = survey(&file, &arguments.input)?;
    let window_us = findings
        .gaps
        .window_for(required_hit_rate)
        .context("no key has two records, so there is no gap to tune from")?;
    let window_us = if required_hit_rate > 0.0 { window_us } else { 0 };
    let hit_rate = findings.hit_rate(window_us);
    let answer = Answer {
        required_hit_rate,
        expiry_seconds: window_us as f64 / 1e6,
        hit_rate,
        resident_mean: findings.resident_mean(window_us),
        delay_seconds: delays.map(|delays| delays.mean_s(hit_rate)),
        resident_mean_unbounded: findings.resident_mean(i64::MAX),
        records: findings.records,
        keys: findings.keys,
        window: Interval::from_micros(window_us),
    };
    if let Some(path) = &arguments.report {
        let page = report::page(&file.manifest.name, &answer, &findings, delays);
        std::fs::write(path, page.into_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let lines = answer.facts().into_iter().map(|(name, value)| format!("{name:<10}{value}"));
    let text =
        if arguments.json { serde_json::to_string(&answer)? } else { Vec::from_iter(lines).join("\n") };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn survey(file: &TopologyFile, inputs: &[InputArgument]) -> Result<Findings> {
    let sources = &file.manifest.topology.sources;
    let zone = sources.iter().filter_map(|source| source.time.as_ref()).find(|time| time.zone.is_some());
    let mut survey = Survey::new(sources.len(), zone.cloned().unwrap_or_default().time_zone()?);
    let (read, rejected) =
        trace_accesses(file, inputs, crate::run::cores(), |source, key, time| survey.add(source, key, time))?;
    let findings = survey.finish();
    if read > findings.records {
        let first =
            rejected.map(|it| format!("; first rejected: {} line {}: {}", it.input, it.line, it.reason));
        let left_out = text::count(read - findings.records, "record");
        text::tell(format_args!(
            "note: {left_out} left out as duplicate or rejected{}",
            first.unwrap_or_default()
        ));
    }
    ensure!(findings.records > 0, "the input has no usable record");
    Ok(findings)
}

impl Answer {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = vec![
            ("expiry", self.window.to_string()),
            (
                "hit rate",
                format!(
                    "{:.2}%, where {:.2}% is needed",
                    100.0 * self.hit_rate,
                    100.0 * self.required_hit_rate
                ),
            ),
            (
                "memory",
                format!(
                    "{:.0} keys on average, against {:.0} with no expiry",
                    self.resident_mean, self.resident_mean_unbounded
                ),
            ),
            (
                "input",
                format!("{} of {}", text::count(self.records, "record"), text::count(self.keys, "key")),
            ),
        ];
        if let Some(delay_s) = self.delay_seconds {
            facts.insert(2, ("delay", format!("{:.2} ms on average", 1e3 * delay_s)));
        }
        facts
    }
}
