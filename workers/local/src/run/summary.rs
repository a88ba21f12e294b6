//! What a run did, for people and as JSON.

use std::{collections::BTreeMap, fmt, time::Duration};

use anyhow::{Result, ensure};
use ebbway_engine::Accounts;
use ebbway_sdo::Stats;
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::{lane::Tally, outlet::Totals};
use crate::text::count;

pub struct Summary {
    records: Accounts,
    sdo: Stats,
    /// The partitions tune apart, so this is their median.
    expiry_s: f64,
    rows_done_earlier: u64,
    totals: Totals,
    elapsed: Duration,
}

impl Summary {
    pub fn new(
        tallies: &[Tally],
        undecodable: u64,
        rows_done_earlier: u64,
        totals: Totals,
        elapsed: Duration,
    ) -> Self {
        let (mut records, mut sdo) =
            (Accounts { rejected: undecodable, ..Accounts::default() }, Stats::default());
        for tally in tallies {
            records.add(&tally.accounts);
            sdo.add(&tally.stats);
        }
        let mut expiries: Vec<_> =
            tallies.iter().map(|tally| (tally.levels.expiry_us, tally.accounts.processed)).collect();
        expiries.sort_unstable();
        let mut passed = 0;
        let median = expiries.into_iter().find(|(_, processed)| {
            passed += processed;
            2 * passed >= records.processed
        });
        Self {
            records,
            sdo,
            expiry_s: median.map_or(0.0, |(expiry_us, _)| expiry_us as f64 / 1e6),
            rows_done_earlier,
            totals,
            elapsed,
        }
    }

    pub fn require_usable_input(&self, needs_speed: bool) -> Result<()> {
        let Accounts { rejected, held, processed, with_speed, .. } = self.records;
        let is_usable = self.records.read() > rejected || held > 0 || self.rows_done_earlier > 0;
        ensure!(is_usable || rejected > 0, "the input has no records");
        ensure!(is_usable, "no record of the input is usable");
        ensure!(
            !needs_speed || processed == 0 || with_speed > 0,
            "no record has a speed: check the source's `position.speed`"
        );
        Ok(())
    }

    pub fn json(&self) -> Value {
        let (records, sdo) = (&self.records, &self.sdo);
        json!({
            "records": {
                "read": records.read(),
                "processed": records.processed,
                "duplicate": records.duplicate,
                "late": records.late,
                "rejected": records.rejected,
            },
            "cleaning": {
                "corrected": records.corrected,
                "heldBack": records.held,
                "rejected": self.totals.faults.iter().map(|(fault, (count, _))| (fault, count)).collect::<BTreeMap<_, _>>(),
            },
            "sdo": {
                "created": sdo.created,
                "hits": sdo.hits,
                "misses": sdo.misses,
                "sideLoads": sdo.side_loads,
                "removed": sdo.removed,
                "residentMean": sdo.resident_mean,
                "residentPeak": sdo.resident_peak,
                "expirySeconds": self.expiry_s,
            },
            "events": self.totals.events,
            "late": self.totals.late,
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (records, sdo, seconds) = (&self.records, &self.sdo, self.elapsed.as_secs_f64());
        let [read, processed, duplicate, late, rejected, peak] = [
            records.read(),
            records.processed,
            records.duplicate,
            records.late,
            records.rejected,
            sdo.resident_peak as u64,
        ]
        .map(HumanCount);
        writeln!(
            out,
            "records   {read} in {seconds:.2} s: {processed} processed, {duplicate} duplicate, {late} late, {rejected} rejected"
        )?;
        let events: Vec<_> =
            self.totals.events.iter().map(|(kind, &count)| format!("{} {kind}", HumanCount(count))).collect();
        writeln!(out, "events    {}", if events.is_empty() { "none".into() } else { events.join(", ") })?;
        write!(
            out,
            "state     {}, {:.0} in memory on average, {peak} at most",
            count(sdo.created, "new key"),
            sdo.resident_mean
        )?;
        if let Some(rate) = sdo.hit_rate() {
            write!(out, "; {:.2}% hits, expiry {} s", rate * 100.0, self.expiry_s)?;
        }
        for (stage, &rows) in &self.totals.late {
            write!(out, "\nlate      {} for `{stage}`", count(rows, "row"))?;
        }
        if records.held > 0 {
            write!(
                out,
                "\nheld back {} over an hour ahead of all else, until confirmed or withdrawn",
                count(records.held, "record")
            )?;
        }
        if records.corrected > 0 {
            write!(out, "\ncorrected {} that were 1,024 weeks behind", count(records.corrected, "date"))?;
        }
        for (fault, (count, first)) in &self.totals.faults {
            write!(
                out,
                "\nrejected  {} {}; first {} line {}: {}",
                HumanCount(*count),
                fault.describe(),
                first.input,
                first.line,
                first.reason
            )?;
        }
        match &self.totals.rejected_path {
            Some(path) if records.rejected > 0 => {
                write!(out, "\n          all are kept in {}", path.display())
            }
            _ => Ok(()),
        }
    }
}
