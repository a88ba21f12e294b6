//! Driving for too long with no rest, or in one day.

use std::time::Duration;

use ebbway_engine::{Context, Stage, Step};
use ebbway_geo::Point;
use ebbway_records::{Fix, Timestamp};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::trips::STAY;

const STAY_US: i64 = STAY.as_micros() as i64;
/// A vehicle that stays within this has not moved.
const STILL_M: f64 = 100.0;
/// Of a long gap between two fixes, only the time that its distance takes at this speed was driven.
const SLOWEST_M_PER_S: f64 = 5.0;
/// Of a silence, at least the time that its distance takes at this speed was driven.
const FASTEST_M_PER_S: f64 = 35.0;

pub(crate) struct Fatigue {
    pub spec: ebbway_crds::Fatigue,
    pub zone: TimeZone,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Shift {
    /// Where and when it last came, and the last fix there.
    place: Option<(Point, Timestamp, Timestamp)>,
    /// Since the last rest.
    driven_us: i64,
    /// What a silence has wiped out, until the next fix shows whether the vehicle stood in it.
    doubted_us: i64,
    is_warned: bool,
    tired_since: Option<Timestamp>,
    day_ends: Timestamp,
    today_us: i64,
}

fn seconds(micros: i64) -> f64 {
    micros as f64 / 1e6
}

impl Fatigue {
    /// The end is dated when the driving stopped.
    fn rest(&self, shift: &mut Shift, like: &Fix, context: &mut Context) {
        if let (Some(since), Some((point, time, _))) = (shift.tired_since.take(), shift.place) {
            let event = context.emit("fatigue.end", &Fix { time, point, ..*like });
            event
                .with_number("driven", seconds(shift.driven_us))
                .with_number("duration", time.seconds_since(since));
        }
        (shift.driven_us, shift.is_warned) = (0, false);
    }

    /// The start of the day that has `time`, and of the next.
    #[cold]
    fn day(&self, time: Timestamp) -> Option<[Timestamp; 2]> {
        let today = jiff::Timestamp::from_microsecond(time.0)
            .ok()?
            .to_zoned_datetime(self.zone.clone())
            .start_of_day()
            .ok()?;
        let tomorrow = today.tomorrow().ok()?.start_of_day().ok()?;
        Some([today, tomorrow].map(|start| Timestamp(start.timestamp().as_microsecond())))
    }

    #[inline]
    fn drive(&self, shift: &mut Shift, driven_us: i64, fix: &Fix, context: &mut Context) {
        let (limit_us, ahead_us) = (self.spec.driving.micros(), self.spec.warning.micros());
        shift.driven_us += driven_us;
        if shift.driven_us >= limit_us && shift.tired_since.is_none() {
            (shift.tired_since, shift.is_warned) = (Some(fix.time), true);
            context.emit("fatigue.start", fix).with_number("driven", seconds(shift.driven_us));
        } else if shift.driven_us >= limit_us - ahead_us
            && ahead_us < limit_us
            && !std::mem::replace(&mut shift.is_warned, true)
        {
            context.emit("fatigue.warning", fix).with_number("driven", seconds(shift.driven_us));
        }
        let Some(daily) = self.spec.daily else { return };
        let mut today_us = driven_us;
        if fix.time >= shift.day_ends {
            let [start, end] = self.day(fix.time).unwrap_or([fix.time, Timestamp::MAX]);
            (shift.day_ends, shift.today_us, today_us) = (end, 0, driven_us.min(fix.time.0 - start.0));
        }
        shift.today_us += today_us;
        if (shift.today_us - today_us + 1..=shift.today_us).contains(&daily.micros()) {
            context.emit("fatigue.daily", fix).with_number("driven", seconds(shift.today_us));
        }
    }
}

impl Stage for Fatigue {
    const KIND: &'static str = "fatigue";
    type State = Shift;

    #[inline]
    fn on_fix(&self, shift: &mut Shift, &Step { fix, from, .. }: &Step, context: &mut Context) {
        let (point, came, stayed) = shift.place.get_or_insert((fix.point, fix.time, fix.time));
        let (hop_m, doubted_us) = (point.hop_m(fix.point), std::mem::take(&mut shift.doubted_us));
        if hop_m < STILL_M {
            *stayed = fix.time;
            if fix.time >= *came + self.spec.rest.0 {
                self.rest(shift, fix, context);
            }
            return;
        }
        // A halt as short as a red light is part of the driving.
        let (halt_us, gap_us) = (stayed.0 - came.0, fix.time.0 - stayed.0);
        let moving_us = match from {
            Some(_) if gap_us <= STAY_US => gap_us,
            Some(_) => gap_us.min(STAY_US.max((hop_m / SLOWEST_M_PER_S * 1e6) as i64)),
            None => gap_us.min((hop_m / FASTEST_M_PER_S * 1e6) as i64),
        };
        let mut driven_us = moving_us + if halt_us < STAY_US { halt_us } else { 0 };
        if halt_us + gap_us - moving_us < self.spec.rest.micros() {
            shift.driven_us += doubted_us;
        } else if from.is_none() {
            driven_us = 0;
        }
        shift.place = Some((fix.point, fix.time, fix.time));
        self.drive(shift, driven_us, fix, context);
    }

    /// A silence is a rest too, with the time that the vehicle had stood before it.
    fn patience(&self, shift: &Shift) -> Option<Duration> {
        let (_, came, stayed) = shift.place.filter(|_| shift.driven_us > 0)?;
        Some(self.spec.rest.0.saturating_sub(Duration::from_micros((stayed.0 - came.0) as u64)))
    }

    fn on_silence(&self, shift: &mut Shift, last: &Fix, context: &mut Context) {
        shift.doubted_us = shift.driven_us;
        self.rest(shift, last, context);
    }

    fn describe(&self, shift: &Shift) -> serde_json::Value {
        serde_json::json!({"driven": seconds(shift.driven_us), "tiredSince": shift.tired_since.map(|time| time.to_string())})
    }
}
