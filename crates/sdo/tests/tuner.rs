use ebbway_sdo::{
    tuning::{Goal, Profile, Target, Timing, Tuner, Usage, Verdict},
    versioned,
};

const SECOND: i64 = 1_000_000;

/// Feeds a tuner, ten seconds at a time, with the accesses that its own window leads to.
struct Loop {
    tuner: Tuner,
    now_us: i64,
    random: u64,
    /// The share of hits that a cap turns into misses.
    capped: f64,
    hit_s: f64,
}

impl Loop {
    fn new(target: Target, max_expiry_s: i64) -> Self {
        let goal = Goal { target, min_expiry_us: SECOND, max_expiry_us: max_expiry_s * SECOND };
        Self { tuner: Tuner::new(goal, 30 * SECOND), now_us: 0, random: 1, capped: 0.0, hit_s: 0.013_11 }
    }

    /// `gap_s` maps a uniform number to a gap. Returns each window that was chosen, in seconds.
    fn run(&mut self, minutes: i64, per_step: usize, gap_s: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut windows = Vec::new();
        for _ in 0..minutes * 6 {
            let mut usage = Usage::default();
            for _ in 0..per_step {
                self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let gap_us = (gap_s((self.random >> 11) as f64 / (1u64 << 53) as f64) * 1e6) as i64;
                usage.gaps.record(gap_us);
                usage.misses += if gap_us > self.tuner.window_us() { 1.0 } else { self.capped };
                usage.crowded_out += self.capped;
            }
            let (records, waiting_s) = (per_step as f64, usage.misses * 0.336_8);
            usage.timing = Timing { records, total_s: records * self.hit_s + waiting_s, waiting_s };
            self.now_us += 10 * SECOND;
            windows.push(self.tuner.observe(self.now_us, &usage) as f64 / 1e6);
        }
        windows.dedup();
        windows
    }
}

#[test]
fn it_settles_near_the_smallest_window_and_follows_the_traffic_both_ways() {
    let mut run = Loop::new(Target::HitRate(0.95), 3600);
    for longest_s in [100.0, 400.0, 10.0] {
        let window_s = *run.run(25, 1000, |share| share * longest_s).last().unwrap();
        assert!((0.95..1.1).contains(&(window_s / longest_s)), "{window_s} for {longest_s}");
        assert_eq!(run.tuner.assess().verdict, Verdict::Met);
    }
}

#[test]
fn noise_and_a_cliff_at_the_target_make_it_no_more_than_creep() {
    for per_step in [5, 100, 3000] {
        let cliff = |share: f64| if share < 0.953 { 8.0 } else { 1200.0 };
        let smooth = |share: f64| -30.0 * (1.0 - share).ln();
        for gap_s in [&cliff as &dyn Fn(f64) -> f64, &smooth] {
            let mut run = Loop::new(Target::HitRate(0.95), 3600);
            run.run(120, per_step, gap_s);
            let windows = run.run(600, per_step, gap_s);
            assert!(windows.len() <= 5, "{per_step} a step: {windows:?}");
        }
    }
}

#[test]
fn a_target_that_is_only_just_met_still_lets_it_narrow() {
    let mut run = Loop::new(Target::HitRate(0.95), 7200);
    run.run(10, 1000, |_| 500.0);
    let windows = run.run(240, 20_000, |share| if share < 0.9535 { 10.0 } else { 3600.0 });
    assert!(windows.last() < Some(&21.0), "{windows:?}");
}

#[test]
fn with_too_little_data_it_holds_still() {
    let mut run = Loop::new(Target::HitRate(0.99), 3600);
    assert_eq!(run.run(60, 2, |_| 300.0), [30.0]);
    assert_eq!(run.tuner.assess().verdict, Verdict::TooLittleData);
}

#[test]
fn a_delay_is_met_through_the_hit_rate_that_it_requires() {
    let mut run = Loop::new(Target::MeanDelayS(0.03), 3600);
    run.run(30, 1000, |share| share * 100.0);
    let assessment = run.tuner.assess();
    assert!((assessment.required_hit_rate - 0.949_85).abs() < 1e-4, "{assessment:?}");
    assert!(assessment.mean_delay_s < Some(0.03) && assessment.verdict == Verdict::Met);
}

#[test]
fn it_says_why_a_target_is_missed() {
    let mut short = Loop::new(Target::HitRate(0.95), 60);
    assert_eq!(short.run(10, 100, |_| 120.0).last(), Some(&60.0));
    assert!(
        matches!(short.tuner.assess().verdict, Verdict::NeedsLongerExpiry(needed) if needed / SECOND == 120)
    );

    let mut capped = Loop { capped: 0.3, ..Loop::new(Target::HitRate(0.95), 3600) };
    assert!(capped.run(60, 100, |_| 8.0).last() < Some(&9.0), "a wider window would not help");
    assert_eq!(capped.tuner.assess().verdict, Verdict::Capped);

    let mut slow = Loop { hit_s: 0.05, ..Loop::new(Target::MeanDelayS(0.03), 3600) };
    slow.run(10, 1000, |share| share * 100.0);
    assert_eq!(slow.tuner.assess().verdict, Verdict::HitsAreTooSlow);
}

#[test]
fn one_odd_day_is_forgotten() {
    let mut run = Loop::new(Target::HitRate(0.9), 3600);
    run.run(1440, 20, |_| 64.0);
    let widest = |run: &mut Loop| run.run(1440, 20, |_| 8.0).pop().unwrap();
    assert!(widest(&mut run) > 30.0);
    (0..3).for_each(|_| _ = widest(&mut run));
    assert!(widest(&mut run) < 9.0);
}

#[test]
fn profiles_stored_in_format_1_open_whole() {
    let in_a_cluster = format!(r#"{{"target":{{"HitRate":0.5}},"windows_us":[8388608{}]}}"#, ",0".repeat(47));
    let in_a_store = [&[1, 0, 0, 0, 0, 0, 0, 0, 0xe0, 0x3f, 48, 0x80, 0x80, 0x80, 8][..], &[0; 47]].concat();
    let profile: Profile = serde_json::from_str(&in_a_cluster).unwrap();
    assert_eq!(versioned::decode::<Profile>(1, &in_a_store).unwrap(), profile);
    let mut tuner = Loop::new(Target::HitRate(0.5), 3600).tuner;
    tuner.recall(profile.clone());
    assert_eq!(*tuner.profile(), profile);
}
