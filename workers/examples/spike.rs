//! An `ebbway` binary with one more kind of stage, which reports readings that are far from their key's usual:
//!
//! ```yaml
//! - name: spikes
//!   input: readings
//!   custom: {kind: spike, settings: {field: value, deviations: 6}}
//! ```
//!
//! It has every command of `ebbway`, so the stage also runs on workers. Its state leaves memory and outlasts
//! restarts as any other does, and queries can read its events.

use std::{process::ExitCode, time::Duration};

use ebbway::{CustomStage, Customs, Record, RowContext, RowStage, Timestamp};
use serde::{Deserialize, Serialize};

/// The weight of each new reading, and so about one in the number of readings that count.
const WEIGHT: f64 = 0.05;
const READINGS_TO_LEARN: u32 = 20;
/// What is usual for a machine may have changed when it comes back after this.
const MEMORY: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spike {
    field: String,
    deviations: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct Usual {
    readings: u32,
    mean: f64,
    variance: f64,
    forget_at: Option<Timestamp>,
    spikes: u64,
}

impl CustomStage for Spike {
    fn columns(&self) -> Vec<String> {
        vec![self.field.clone()]
    }
}

impl RowStage for Spike {
    const KIND: &'static str = "spike";
    type State = Usual;

    fn on_row(&self, usual: &mut Usual, record: &Record, context: &mut RowContext) {
        let Some(value) = record.get(0).number() else { return };
        let distance = value - usual.mean;
        if usual.readings >= READINGS_TO_LEARN && distance.abs() > self.deviations * usual.variance.sqrt() {
            usual.spikes += 1;
            // Two readings may have one time, and each event needs an id of its own.
            context
                .emit("spike", record.time)
                .numbered(usual.spikes)
                .with_number("value", value)
                .with_number("usual", usual.mean);
        }
        usual.readings = usual.readings.saturating_add(1);
        let weight = WEIGHT.max(1.0 / f64::from(usual.readings));
        usual.mean += weight * distance;
        usual.variance = (1.0 - weight) * (usual.variance + weight * distance * distance);
        usual.forget_at = Some(context.now() + MEMORY);
    }

    fn deadline(&self, usual: &Usual) -> Option<Timestamp> {
        usual.forget_at
    }

    fn on_deadline(&self, usual: &mut Usual, _: &mut RowContext) {
        *usual = Usual::default();
    }
}

fn main() -> ExitCode {
    ebbway::main(&Customs::default().with::<Spike>())
}
