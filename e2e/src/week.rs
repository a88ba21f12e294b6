//! A simulated week whose reporting period differs by night and day, under each way of evicting state.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use anyhow::Result;
use ebbway_records::Timestamp;
use ebbway_sdo::{
    Cause, Container, Key, Lifecycle, Limits, MemoryStore,
    tuning::{Goal, Target, Tuner, Usage},
};
use ebbway_simulator::{Fleet, Region};
use futures::executor::block_on;

pub const TARGET: f64 = 0.95;
pub const HOURS: usize = 7 * 24;
const NIGHT_PERIOD_S: u32 = 60;
const MONDAY_S: i64 = 1_736_121_600;
const SECOND_US: i64 = 1_000_000;
/// A longer silence ends a spell.
const SPELL_GAP_S: i64 = 600;
/// As in a cluster: how often the workers are scraped, and how long a window may take to reach them.
const SCRAPE_PERIOD_S: usize = 10;
const DELIVERY_S: usize = 90;

pub struct Week {
    keys: Vec<Key>,
    /// For each second, the vehicles that report in it.
    seconds: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Eviction {
    Tuned,
    WindowS(usize),
    LeastRecentlyUsed(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub hours_met: usize,
    pub hit_rate: f64,
    /// In memory after the last record of a spell.
    pub idle_key_seconds: f64,
    pub key_seconds: f64,
    pub peak_keys: usize,
}

impl Outcome {
    pub fn is_good(&self) -> bool {
        self.hours_met * 100 >= HOURS * 95
    }
}

/// Each object is its vehicle's number.
struct Vehicles(Rc<RefCell<Vec<u32>>>);

impl Lifecycle for Vehicles {
    type Object = u32;

    fn create(&mut self, key: &str) -> u32 {
        key.parse().unwrap_or_default()
    }

    fn save(&self, _: &u32, _: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }

    fn activate(&mut self, key: &str, _: &[u8]) -> Result<u32, Cause> {
        Ok(self.create(key))
    }

    fn passivate(&mut self, _: &str, vehicle: u32) {
        self.0.borrow_mut().push(vehicle);
    }
}

impl Week {
    pub fn new(seed: u64, vehicles: u32) -> Self {
        let fleet = Fleet::new(Region { seed, cities: 30 }, vehicles, Timestamp::from_secs(MONDAY_S));
        let mut seconds = vec![Vec::new(); HOURS * 3600];
        for report in fleet.slower_at_night(Some(NIGHT_PERIOD_S)) {
            let Some(second) = seconds.get_mut((report.time.0 / SECOND_US - MONDAY_S) as usize) else {
                break;
            };
            second.push(report.vehicle);
        }
        Self { keys: (0..vehicles).map(|number| number.to_string().into()).collect(), seconds }
    }

    pub fn records(&self) -> usize {
        self.seconds.iter().map(Vec::len).sum()
    }

    /// The smallest setting up to `most` that meets the target in 95% of the hours.
    pub fn best(&self, eviction: fn(usize) -> Eviction, most: usize) -> Result<(usize, Outcome)> {
        let (mut bad, mut good) = (0, (most, self.replay(eviction(most))?));
        while good.0 - bad > 1 {
            let middle = bad.midpoint(good.0);
            match self.replay(eviction(middle))? {
                outcome if outcome.is_good() => good = (middle, outcome),
                _ => bad = middle,
            }
        }
        Ok(good)
    }

    pub fn replay(&self, eviction: Eviction) -> Result<Outcome> {
        block_on(self.play(eviction))
    }

    async fn play(&self, eviction: Eviction) -> Result<Outcome> {
        let mut controller = Controller::new();
        let limits = match eviction {
            Eviction::Tuned => Limits { expiry_us: controller.tuner.window_us(), ..Limits::NONE },
            Eviction::WindowS(seconds) => Limits { expiry_us: seconds as i64 * SECOND_US, ..Limits::NONE },
            Eviction::LeastRecentlyUsed(max_objects) => Limits { max_objects, ..Limits::NONE },
        };
        let (store, evicted) = (Arc::new(MemoryStore::default()), Rc::<RefCell<Vec<u32>>>::default());
        let (mut container, _) = Container::open(store, "week", Vehicles(evicted.clone()), limits).await?;
        let (mut outcome, mut hour_start) = (Outcome::default(), container.stats());
        // For each vehicle, when it was last heard and when it left memory after that.
        let mut stays: Vec<Option<(i64, i64)>> = vec![None; self.keys.len()];
        let idle_s = |(heard_s, left_s): (i64, i64), now_s: i64| {
            if now_s - heard_s > SPELL_GAP_S { (left_s.min(now_s) - heard_s) as f64 } else { 0.0 }
        };
        for (second, vehicles) in self.seconds.iter().enumerate() {
            let now_s = MONDAY_S + second as i64;
            container.advance(now_s * SECOND_US)?;
            // What expires by this second was last in memory in the one before.
            let mut left_s = now_s - 1;
            for vehicle in vehicles.iter().map(|&vehicle| Some(vehicle as usize)).chain([None]) {
                for gone in evicted.borrow_mut().drain(..) {
                    stays[gone as usize].iter_mut().for_each(|stay| stay.1 = left_s.max(stay.0));
                }
                let Some(vehicle) = vehicle else { break };
                left_s = now_s;
                outcome.idle_key_seconds +=
                    stays[vehicle].replace((now_s, i64::MAX)).map_or(0.0, |stay| idle_s(stay, now_s));
                container.access(&self.keys[vehicle], now_s * SECOND_US, |_| ()).await?;
            }
            if let (Eviction::Tuned, 0) = (eviction, second % SCRAPE_PERIOD_S) {
                let expiry_us = controller.scrape(second, container.usage());
                container.set_limits(&Limits { expiry_us, ..Limits::NONE });
            }
            if second % 3600 == 3599 {
                let before = std::mem::replace(&mut hour_start, container.stats());
                let (hits, misses) = (hour_start.hits - before.hits, hour_start.misses - before.misses);
                outcome.hours_met += usize::from(hits as f64 >= TARGET * (hits + misses) as f64);
            }
        }
        let (stats, end_s) = (container.stats(), MONDAY_S + self.seconds.len() as i64);
        Ok(Outcome {
            hit_rate: stats.hit_rate().unwrap_or_default(),
            idle_key_seconds: outcome.idle_key_seconds
                + stays.into_iter().flatten().map(|stay| idle_s(stay, end_s)).sum::<f64>(),
            key_seconds: stats.resident_mean * self.seconds.len() as f64,
            peak_keys: stats.resident_peak,
            ..outcome
        })
    }
}

/// The tuner as the operator drives it, which is restarted each noon with only its window and its profile.
struct Controller {
    tuner: Tuner,
    seen: Usage,
    on_their_way: std::collections::VecDeque<i64>,
}

impl Controller {
    const GOAL: Goal =
        Goal { target: Target::HitRate(TARGET), min_expiry_us: SECOND_US, max_expiry_us: 3600 * SECOND_US };

    fn new() -> Self {
        let tuner = Tuner::new(Self::GOAL, 600 * SECOND_US);
        Self {
            on_their_way: vec![tuner.window_us(); DELIVERY_S / SCRAPE_PERIOD_S].into(),
            tuner,
            seen: Usage::default(),
        }
    }

    /// Returns the window that reaches the workers now.
    fn scrape(&mut self, second: usize, usage: &Usage) -> i64 {
        if second % 86_400 == 43_200 {
            let (profile, window_us) = (self.tuner.profile().clone(), self.tuner.window_us());
            self.tuner = Tuner::new(Self::GOAL, window_us);
            self.tuner.recall(profile);
        }
        let window_us = self.tuner.observe((MONDAY_S + second as i64) * SECOND_US, &usage.since(&self.seen));
        self.seen = usage.clone();
        self.on_their_way.push_back(window_us);
        self.on_their_way.pop_front().unwrap_or(window_us)
    }
}
