//! The alarms that a terminal raises itself. They count with no fix too, as in a garage or with the antenna cut.

use std::time::Duration;

use ebbway_crds::ALARM_NAMES;
use ebbway_engine::{Context, Report, Stage, Step};
use ebbway_records::{Fix, Timestamp};
use serde::{Deserialize, Serialize};

const PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Alarms {
    wanted: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Raised {
    bits: u32,
    /// The time and the bits of the latest report with a fix, and of the latest without. Their clocks may differ.
    latest: [(Timestamp, u32); 2],
    /// Those of the last report before the latest pause, which is where a backlog starts from.
    before_pause: (Timestamp, u32),
    backlog: (Timestamp, u32),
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
        let (mut bits, latest) =
            (signals.alarms() & self.wanted, &mut raised.latest[usize::from(signals.lacks_fix)]);
        if time < latest.0 || (time, bits) == *latest {
            if signals.is_backlog && time > raised.backlog.0 {
                let before = if raised.before_pause.0 < time {
                    raised.backlog.max(raised.before_pause)
                } else {
                    raised.backlog
                };
                raised.backlog = (time, bits);
                for (_, name) in names(bits & !before.1) {
                    context
                        .emit_at("alarm.start", time, fix)
                        .about("alarm", name)
                        .with_text("reason", "backlog");
                }
            }
            return;
        } else if time == latest.0 {
            // A button may be pressed in the second of the last report, which may then be sent again.
            bits |= latest.1;
        } else if time > latest.0 + PAUSE {
            raised.before_pause = *latest;
        }
        *latest = (time, bits);
        if signals.is_backlog {
            raised.backlog = raised.backlog.max(*latest);
        }
        if bits != raised.bits {
            for (bit, name) in names(bits ^ std::mem::replace(&mut raised.bits, bits)) {
                context
                    .emit_at(if bits & bit != 0 { "alarm.start" } else { "alarm.end" }, time, fix)
                    .about("alarm", name);
            }
        }
    }

    fn on_remove(&self, raised: &mut Raised, last: &Fix, context: &mut Context) {
        for (_, name) in names(std::mem::take(&mut raised.bits)) {
            context.emit("alarm.end", last).about("alarm", name).with_text("reason", "vehicleRemoved");
        }
    }

    fn describe(&self, raised: &Raised) -> serde_json::Value {
        serde_json::json!({"alarms": Vec::from_iter(names(raised.bits).map(|(_, name)| name))})
    }
}
