use ebbway_crds::{Autotune, Interval, SdoPolicySpec};
use ebbway_sdo::{
    Limits,
    tuning::{DEFAULT_HIT_RATE, Goal, Target},
};

/// Long enough for nearly all devices' periods, until there are gaps to tune from.
const STARTING_EXPIRY: Interval = Interval::from_secs(600);

/// `None` for a fixed window.
pub fn goal(policy: &SdoPolicySpec) -> Option<Goal> {
    let tune = policy.autotune.clone().or_else(|| policy.expiry.is_none().then(Autotune::default))?;
    let target = match tune.target_delay {
        Some(delay) => Target::MeanDelayS(delay.0.as_secs_f64()),
        None => Target::HitRate(tune.target_hit_rate.unwrap_or(DEFAULT_HIT_RATE)),
    };
    Some(Goal { target, min_expiry_us: tune.min_expiry.micros(), max_expiry_us: tune.max_expiry.micros() })
}

pub fn starting_expiry_us(policy: &SdoPolicySpec) -> i64 {
    let expiry_us = policy.expiry.unwrap_or(STARTING_EXPIRY).micros();
    goal(policy).map_or(expiry_us, |goal| goal.bound(expiry_us))
}

/// The limits of the `index`-th of a process's `partitions`. Caps are shared out evenly, so that what
/// one partition keeps does not depend on how far another has come.
pub fn limits(policy: &SdoPolicySpec, index: usize, partitions: usize) -> Limits {
    let share = |total: usize| total / partitions + usize::from(index < total % partitions);
    Limits {
        expiry_us: starting_expiry_us(policy),
        max_objects: policy.max_objects.map_or(usize::MAX, |most| share(most as usize)),
        max_bytes: policy.max_memory.map(|most| share(most.0.try_into().unwrap_or(usize::MAX))),
        goal: goal(policy),
    }
}
