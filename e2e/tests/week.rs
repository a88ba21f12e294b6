use anyhow::Result;
use ebbway_e2e::week::{Eviction, Week};

#[test]
fn over_a_week_the_tuner_keeps_a_quarter_less_idle_state_than_the_best_fixed_window() -> Result<()> {
    let week = Week::new(7, 400);
    let (tuned, (_, fixed)) = (week.replay(Eviction::Tuned)?, week.best(Eviction::WindowS, 128)?);
    assert!(tuned.is_good() && fixed.is_good(), "{tuned:?} {fixed:?}");
    assert!(tuned.idle_key_seconds <= 0.75 * fixed.idle_key_seconds, "{tuned:?} {fixed:?}");
    Ok(())
}
