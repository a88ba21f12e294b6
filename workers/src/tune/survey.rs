//! How a fleet's keys come and go.

use compact_str::CompactString;
use ebbway_engine::SILENCE;
use ebbway_records::Timestamp;
use ebbway_sdo::tuning::GapHistogram;
use foldhash::HashMap;
use jiff::{civil::DateTime, tz::TimeZone};

const MINUTE_US: i64 = 60_000_000;
/// Every zone's hours begin at a multiple of this.
const QUARTER_US: i64 = 15 * MINUTE_US;
/// The longest spell of each class but the last, in minutes. Those of no length are lone records.
pub const SPELL_MINUTES: [i64; 8] = [0, 5, 15, 30, 60, 120, 240, 480];

#[derive(Default)]
pub struct Findings {
    pub records: u64,
    pub keys: u64,
    pub gaps: GapHistogram,
    /// From each key's last record to the end of the input.
    tails: GapHistogram,
    pub span_us: i64,
    pub zone: String,
    /// By the hour of the day in which they end.
    pub gaps_by_hour: [GapHistogram; 24],
    pub records_by_hour: [u64; 24],
    /// The months of a key, by its number of days with a record, less one.
    pub active_days: [u64; 31],
    /// The active days of a key, by its whole hours in spells.
    pub active_hours: [u64; 24],
    pub spells: [u64; SPELL_MINUTES.len() + 1],
}

impl Findings {
    pub fn hit_rate(&self, window_us: i64) -> f64 {
        self.gaps.hit_rate(window_us).unwrap_or_default()
    }

    pub fn resident_mean(&self, window_us: i64) -> f64 {
        match self.span_us {
            0 => self.keys as f64,
            span_us => {
                (self.gaps.resident_us(window_us) + self.tails.resident_us(window_us)) / span_us as f64
            }
        }
    }

    fn end_spell(&mut self, key: &Activity) {
        self.spells[SPELL_MINUTES
            .partition_point(|minutes| minutes * MINUTE_US < key.last_us - key.spell_start_us)] += 1;
    }

    fn end_day(&mut self, key: &mut Activity) {
        self.active_hours[(std::mem::take(&mut key.active_today_us) / (60 * MINUTE_US)).min(23) as usize] +=
            1;
        key.days_this_month += 1;
    }

    fn end_month(&mut self, key: &mut Activity) {
        self.active_days[usize::from(std::mem::take(&mut key.days_this_month).clamp(1, 31)) - 1] += 1;
    }
}

struct Activity {
    last_us: i64,
    spell_start_us: i64,
    day: jiff::civil::Date,
    active_today_us: i64,
    days_this_month: u8,
}

pub struct Survey {
    findings: Findings,
    /// For each source.
    keys: Vec<HashMap<CompactString, Activity>>,
    zone: TimeZone,
    /// The latest quarter of an hour, in local time.
    local: Option<(i64, DateTime)>,
    span_us: Option<(i64, i64)>,
}

impl Survey {
    pub fn new(sources: usize, zone: TimeZone) -> Self {
        let findings =
            Findings { zone: zone.iana_name().unwrap_or("local time").into(), ..Findings::default() };
        Self {
            findings,
            keys: (0..sources).map(|_| HashMap::default()).collect(),
            zone,
            local: None,
            span_us: None,
        }
    }

    fn local_time(&mut self, time_us: i64) -> DateTime {
        let quarter = time_us.div_euclid(QUARTER_US);
        self.local.take_if(|(known, _)| *known != quarter);
        let convert = || {
            (quarter, self.zone.to_datetime(jiff::Timestamp::from_microsecond(time_us).unwrap_or_default()))
        };
        self.local.get_or_insert_with(convert).1
    }

    /// Each key's records come in time order.
    pub fn add(&mut self, source: usize, key: &str, Timestamp(now_us): Timestamp) {
        let local = self.local_time(now_us);
        let (findings, day, hour) = (&mut self.findings, local.date(), local.hour() as usize);
        self.span_us = Some(
            self.span_us.map_or((now_us, now_us), |(first, last)| (first.min(now_us), last.max(now_us))),
        );
        findings.records += 1;
        findings.records_by_hour[hour] += 1;
        let Some(activity) = self.keys[source].get_mut(key) else {
            let new = Activity {
                last_us: now_us,
                spell_start_us: now_us,
                day,
                active_today_us: 0,
                days_this_month: 0,
            };
            self.keys[source].insert(key.into(), new);
            return;
        };
        let gap_us = (now_us - activity.last_us).max(0);
        findings.gaps_by_hour[hour].record(gap_us);
        if activity.day != day {
            findings.end_day(activity);
            if activity.day.first_of_month() != day.first_of_month() {
                findings.end_month(activity);
            }
        }
        if gap_us > SILENCE.as_micros() as i64 {
            findings.end_spell(activity);
            activity.spell_start_us = now_us;
        } else {
            activity.active_today_us += gap_us;
        }
        (activity.last_us, activity.day) = (now_us, day);
    }

    pub fn finish(self) -> Findings {
        let (mut findings, (first_us, last_us)) = (self.findings, self.span_us.unwrap_or_default());
        findings.span_us = last_us - first_us;
        findings.gaps_by_hour.iter().for_each(|gaps| findings.gaps.add(gaps, 1.0));
        for mut activity in self.keys.into_iter().flat_map(HashMap::into_values) {
            findings.keys += 1;
            findings.tails.record(last_us - activity.last_us);
            findings.end_spell(&activity);
            findings.end_day(&mut activity);
            findings.end_month(&mut activity);
        }
        findings
    }
}
