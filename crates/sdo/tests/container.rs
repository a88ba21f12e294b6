use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ebbway_sdo::{tuning::*, *};
use futures::executor::block_on;
use proptest::{prelude::*, test_runner::RngSeed};

/// Lists of bytes, with a count of those that hold a resource.
#[derive(Default)]
struct Lists {
    holding: usize,
}

impl Lifecycle for Lists {
    type Object = Vec<u8>;

    fn create(&mut self, key: &str) -> Vec<u8> {
        self.activate(key, &[]).unwrap()
    }
    fn save(&self, list: &Vec<u8>, bytes: &mut Vec<u8>) -> Result<(), Cause> {
        bytes.extend(list);
        Ok(())
    }
    fn activate(&mut self, _: &str, bytes: &[u8]) -> Result<Vec<u8>, Cause> {
        self.holding += 1;
        Ok(bytes.into())
    }
    fn passivate(&mut self, _: &str, _: Vec<u8>) {
        self.holding -= 1;
    }
    fn heap_bytes(&self, list: &Vec<u8>) -> usize {
        list.len()
    }
}

fn open(store: &Arc<MemoryStore>, limits: &Limits) -> Container<Lists> {
    block_on(Container::open(store.clone(), "shard", Lists::default(), limits.clone())).unwrap().0
}

fn acquire(container: &mut Container<Lists>, key: &str) -> Handle {
    block_on(container.fetch(vec![key.into()])).unwrap();
    container.acquire(key, None).unwrap()
}

fn set_timer(container: &mut Container<Lists>, key: &str, deadline: Option<i64>) {
    let handle = acquire(container, key);
    container.set_timer(handle, deadline);
    container.release(handle).unwrap();
}

fn fire(container: &mut Container<Lists>, before: i64) -> Vec<(i64, String)> {
    std::iter::from_fn(|| {
        let timer = block_on(container.next_due(before)).unwrap()?;
        set_timer(container, &timer.key, None);
        Some((timer.deadline_us, timer.key.into()))
    })
    .collect()
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn container_behaves_as_a_map_with_a_recency_list(
        expiry_us in 0..40i64,
        max_objects in 0..8usize,
        steps in prop::collection::vec((0..12u8, 0..10u8, 0..6i64), 0..200),
    ) {
        let (store, limits) = (Arc::default(), Limits { expiry_us, max_objects, ..Limits::NONE });
        let mut container = open(&store, &limits);
        let (mut objects, mut saved) = (BTreeMap::<String, Vec<u8>>::new(), BTreeMap::new());
        let (mut recent, mut now, mut hits) = (Vec::<(String, i64)>::new(), 0, 0);
        for (action, key, pause) in steps {
            let key = key.to_string();
            now += pause;
            container.advance(now).unwrap();
            recent.retain(|(_, at)| now - at <= expiry_us);
            let was_ready = recent.iter().any(|(other, _)| *other == key);
            let presence = match (was_ready, objects.contains_key(&key)) {
                (true, _) => Presence::Ready,
                (_, true) => Presence::Inactive,
                _ => Presence::Absent,
            };
            prop_assert_eq!(block_on(container.presence(&key)).unwrap(), presence);
            match action {
                0 => {
                    block_on(container.checkpoint(vec![])).unwrap();
                    saved = objects.clone();
                }
                1 => (container, objects, recent, hits) = (open(&store, &limits), saved.clone(), vec![], 0),
                2 => {
                    let handle = acquire(&mut container, &key);
                    prop_assert_eq!(container.remove(handle), objects.remove(&key).unwrap_or_default());
                    container.lifecycle_mut().holding -= 1;
                    recent.retain(|(other, _)| *other != key);
                }
                _ => {
                    let list = block_on(container.access(&key, now, |list| { list.push(action); list.clone() })).unwrap();
                    objects.entry(key.clone()).or_default().push(action);
                    prop_assert_eq!(&list, &objects[&key]);
                    hits += u64::from(was_ready);
                    recent.retain(|(other, _)| *other != key);
                    recent.push((key, now));
                    recent.drain(..recent.len().saturating_sub(max_objects));
                }
            }
            prop_assert_eq!((container.stats().hits, container.resident()), (hits, recent.len()));
            prop_assert_eq!(container.lifecycle_mut().holding, recent.len());
        }
    }

    #[test]
    fn histogram_agrees_with_sorted_gaps(mut gaps in prop::collection::vec(1000..4_000_000_000i64, 1..200), rate in 0.01..1.0f64) {
        let (mut histogram, mut other) = (GapHistogram::default(), GapHistogram::default());
        gaps.iter().for_each(|&gap| if gap % 2 == 0 { histogram.record(gap) } else { other.record(gap) });
        histogram.add(&other, 1.0);
        gaps.sort();
        let smallest = gaps[(rate * gaps.len() as f64).ceil() as usize - 1];
        let window = histogram.window_for(rate).unwrap();
        prop_assert!(smallest <= window && window <= smallest + smallest / 32 + 1000);
        prop_assert_eq!(histogram.hit_rate(window), Some(gaps.partition_point(|&gap| gap <= window) as f64 / gaps.len() as f64));
        prop_assert_eq!(histogram.resident_us(window), gaps.iter().map(|&gap| gap.min(window)).sum::<i64>() as f64);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(8) })]

    #[test]
    fn paged_timers_fire_as_a_sorted_list(steps in prop::collection::vec((0..3000u32, 0..6000u32, 0..4000i64), 20_000)) {
        let store = Arc::default();
        let mut container = open(&store, &Limits::NONE);
        let (mut deadlines, mut now) = (BTreeMap::new(), 0);
        for (action, key, delay) in steps {
            match action {
                0..3 => block_on(container.checkpoint(vec![])).unwrap(),
                3 => {
                    block_on(container.checkpoint(vec![])).unwrap();
                    container = open(&store, &Limits::NONE);
                }
                4..6 => {
                    now += delay;
                    let due: BTreeSet<_> = deadlines.extract_if(.., |_, at| *at < now).map(|(key, at)| (at, key)).collect();
                    prop_assert_eq!(fire(&mut container, now), Vec::from_iter(due));
                }
                6..300 => {
                    set_timer(&mut container, &key.to_string(), None);
                    deadlines.remove(&key.to_string());
                }
                _ => {
                    set_timer(&mut container, &key.to_string(), Some(now + delay));
                    deadlines.insert(key.to_string(), now + delay);
                }
            }
        }
        prop_assert_eq!(fire(&mut container, i64::MAX).len(), deadlines.len());
    }
}

#[test]
fn memory_store_conforms() {
    block_on(conformance::check(&MemoryStore::default())).unwrap();
}

#[test]
fn a_timer_does_not_refresh_expiry() {
    let mut container = open(&Arc::default(), &Limits { expiry_us: 10, ..Limits::NONE });
    block_on(container.access("a", 0, |_| ())).unwrap();
    set_timer(&mut container, "a", Some(50));
    container.advance(60).unwrap();
    assert_eq!(fire(&mut container, 60), [(50, "a".into())]);
    block_on(container.access("a", 61, |_| ())).unwrap();
    let stats = container.stats();
    assert_eq!((stats.created, stats.hits, stats.misses, stats.side_loads), (1, 0, 1, 1));
    assert_eq!(stats.resident_mean, 10.0 / 61.0);
    assert_eq!(container.usage().gaps.resident_us(i64::MAX), 61.0);
}

#[test]
fn byte_cap_follows_objects_as_they_grow() {
    let mut container = open(&Arc::default(), &Limits { max_bytes: Some(10_000), ..Limits::NONE });
    for key in ["a", "b", "c"] {
        block_on(container.access(key, 0, |list| list.resize(3000, 0))).unwrap();
    }
    assert_eq!(container.resident(), 3);
    block_on(container.access("a", 0, |list| list.resize(6000, 0))).unwrap();
    assert_eq!(block_on(container.presence("b")).unwrap(), Presence::Inactive);
    assert_eq!(container.resident(), 2);
}

#[test]
fn an_ousted_container_can_neither_load_nor_write() {
    let store = Arc::default();
    let (mut ousted, _owner) = (open(&store, &Limits::NONE), open(&store, &Limits::NONE));
    assert!(matches!(block_on(ousted.access("a", 0, |_| ())), Err(Error::Store(StoreError::Fenced(_)))));
    assert!(matches!(block_on(ousted.checkpoint(vec![])), Err(Error::Store(StoreError::Fenced(_)))));
}

#[test]
fn tuner_widens_a_window_that_misses_everything() {
    let goal = Goal { target: Target::HitRate(0.9), min_expiry_us: 1000, max_expiry_us: i64::MAX };
    let mut container = open(&Arc::default(), &Limits { expiry_us: 1000, goal: Some(goal), ..Limits::NONE });
    let mut now = 0;
    for step in 0..100_000 {
        now += if step % 20 == 0 { 3_600_000_000 } else { 60_000_000 };
        block_on(container.access("a", now, |_| ())).unwrap();
    }
    assert!((60_000_000..62_000_000).contains(&container.limits().expiry_us));
    assert!(container.stats().hit_rate().unwrap() >= 0.9);
}

#[test]
fn the_days_profile_outlasts_a_restart() {
    const MINUTE: i64 = 60_000_000;
    let goal = Goal { target: Target::HitRate(0.9), min_expiry_us: 1000, max_expiry_us: i64::MAX };
    let (store, limits) = (Arc::default(), Limits { expiry_us: 1000, goal: Some(goal), ..Limits::NONE });
    let misses_of_day = |day: i64| {
        let mut container = open(&store, &limits);
        for minute in (0..1440).filter(|minute| *minute < 720 || minute % 5 == 0) {
            for key in 0..300 {
                block_on(container.access(&key.to_string(), (day * 1440 + minute) * MINUTE, |_| ())).unwrap();
            }
            if minute == 700 {
                assert!(container.limits().expiry_us < 3 * MINUTE);
            }
        }
        block_on(container.checkpoint(vec![])).unwrap();
        container.stats().misses
    };
    // Each day starts with a miss for each key, or with a window that is too short.
    assert!(misses_of_day(0) >= 600);
    assert_eq!(misses_of_day(1), 300);
}

#[test]
fn a_byte_cap_that_comes_later_counts_what_is_in_memory() {
    let mut container = open(&Arc::default(), &Limits::NONE);
    (0..100).for_each(|key| block_on(container.access(&key.to_string(), 0, |_| ())).unwrap());
    let half = container.resident_bytes() / 2;
    container.set_limits(&Limits { max_bytes: Some(half), ..Limits::NONE });
    block_on(container.access("0", 0, |_| ())).unwrap();
    assert!(container.resident_bytes() <= half && container.usage().crowded_out >= 50.0);
}
