use ebbway_crds::{Autotune, Interval, SdoPolicySpec};
use ebbway_sdo::{Limits, Tuner};

/// Long enough for nearly all devices' periods, until there are gaps to tune from.
const STARTING_EXPIRY: Interval = Interval::from_secs(600);

/// The limits of the `index`-th of a process's `partitions`. Caps are shared out evenly, so that what
/// one partition keeps does not depend on how far another has come.
pub fn limits(policy: &SdoPolicySpec, index: usize, partitions: usize) -> Limits {
    let micros = |interval: Interval| interval.0.as_micros() as i64;
    let share = |total: usize| total / partitions + usize::from(index < total % partitions);
    let autotune = policy.autotune.clone().or_else(|| policy.expiry.is_none().then(Autotune::default));
    // A delay is wall time, which a partition does not know.
    let tuner = autotune.filter(|tune| tune.target_delay.is_none()).map(|tune| Tuner {
        target_hit_rate: tune.target_hit_rate.unwrap_or(Autotune::DEFAULT_HIT_RATE),
        min_expiry_us: micros(tune.min_expiry),
        max_expiry_us: micros(tune.max_expiry),
    });
    let expiry_us = micros(policy.expiry.unwrap_or(STARTING_EXPIRY));
    Limits {
        expiry_us: tuner.as_ref().map_or(expiry_us, |tuner| tuner.bound(expiry_us)),
        max_objects: policy.max_objects.map_or(usize::MAX, |most| share(most as usize)),
        max_bytes: policy.max_memory.map(|most| share(most.0.try_into().unwrap_or(usize::MAX))),
        tuner,
    }
}
