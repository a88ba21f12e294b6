//! Hard acceleration and braking, from the speeds that a receiver reports.

use std::time::Duration;

use ebbway_engine::{Context, Stage, Step};
use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize};

/// Over less, a receiver's noise would look like a manoeuvre.
const SHORTEST_SPAN: Duration = Duration::from_secs(1);
/// Over more, only a false reading could.
const LONGEST_SPAN: Duration = Duration::from_secs(10);
/// No tyres give more, so it is a false reading.
const GRIP_M_PER_S2: f64 = 12.0;

pub(crate) struct Harsh(pub ebbway_crds::Harsh);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pace {
    /// The speed in km/h that the next is compared with.
    earlier: Option<(Timestamp, f64)>,
    /// Whether the manoeuvre under way is an acceleration. Each gives one event.
    under_way: Option<bool>,
}

impl Stage for Harsh {
    const KIND: &'static str = "harsh";
    type State = Pace;

    #[inline]
    fn on_fix(&self, pace: &mut Pace, &Step { fix, from, .. }: &Step, context: &mut Context) {
        let now = fix.speed_kmh.map(|speed| (fix.time, speed));
        let (Some((since, before)), Some((_, speed)), Some(_)) =
            (pace.earlier.filter(|(since, _)| fix.time <= *since + LONGEST_SPAN), now, from)
        else {
            return *pace = Pace { earlier: now, under_way: None };
        };
        if fix.time < since + SHORTEST_SPAN {
            return;
        }
        let rate = (speed - before) / (3.6 * fix.time.seconds_since(since));
        if rate.abs() > GRIP_M_PER_S2 {
            return;
        }
        let manoeuvre = (rate >= self.0.acceleration || -rate >= self.0.braking).then_some(rate > 0.0);
        if manoeuvre.is_some() && manoeuvre != pace.under_way {
            let event = context.emit(if rate > 0.0 { "harsh.acceleration" } else { "harsh.braking" }, fix);
            event
                .with_number("rate", (rate.abs() * 100.0).round() / 100.0)
                .with_number("from", before)
                .with_number("to", speed);
        }
        *pace = Pace { earlier: now, under_way: manoeuvre };
    }
}
