//! The alarms that a terminal raises itself. They count with no fix too, as in a garage or with the antenna cut.

use ebbway_crds::ALARM_NAMES;
use ebbway_engine::{Context, Report, Stage, Step};
use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) struct Alarms {
    wanted: u32,
}

/// The live reports, and then the backlog, which has its own order.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Raised([Lane; 2]);

#[derive(Default, Serialize, Deserialize)]
struct Lane {
    bits: u32,
    /// That of the latest report that had a fix.
    time: Timestamp,
}

fn names(bits: u32) -> impl Iterator<Item = (u32, &'static str)> {
    (0..).zip(ALARM_NAMES).map(|(place, name)| (1 << place, name)).filter(move |(bit, _)| bits & bit != 0)
}

impl Alarms {
    pub fn new(spec: &ebbway_crds::Alarms) -> Self {
        let wanted = names(u32::MAX)
            .filter(|(_, name)| spec.only.is_empty() || spec.only.iter().any(|only| only == name));
        Self { wanted: wanted.map(|(bit, _)| bit).sum() }
    }
}

impl Stage for Alarms {
    const KIND: &'static str = "alarms";
    type State = Raised;

    fn on_fix(&self, _: &mut Raised, _: &Step, _: &mut Context) {}

    fn on_report(&self, raised: &mut Raised, &Report { time, signals, fix }: &Report, context: &mut Context) {
        let (lane, mut bits) =
            (&mut raised.0[usize::from(signals.is_backlog)], signals.alarms() & self.wanted);
        if !signals.lacks_fix {
            if time < lane.time {
                return;
            } else if time == lane.time {
                // A button may be pressed in the second of the last report, which may then be sent again.
                bits |= lane.bits;
            }
            lane.time = time;
        }
        if bits != lane.bits {
            for (bit, name) in names(bits ^ std::mem::replace(&mut lane.bits, bits)) {
                context
                    .emit_at(if bits & bit != 0 { "alarm.start" } else { "alarm.end" }, time, fix)
                    .about("alarm", name);
            }
        }
    }

    fn describe(&self, raised: &Raised) -> serde_json::Value {
        serde_json::json!({"alarms": Vec::from_iter(names(raised.0[0].bits).map(|(_, name)| name))})
    }
}
