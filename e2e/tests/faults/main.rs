//! A whole platform under load, through faults. docs/failures.md says what is checked. `make faults` runs the long tests.

mod checker;
mod faults;
mod feed;
mod world;

use std::{env, thread};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::server::eventually;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_pcg::Pcg64Mcg;
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::Value;

use crate::{
    checker::Reference,
    faults::Fault::{self, *},
    feed::Feed,
    world::{Setup, World, pause},
};

const SMALL: Setup = Setup { brokers: 1, state: "redis", vehicles: 1000, rate: 400 };

fn number(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("it must be a number"))
}

/// Each kind comes as often as any other, in an order and at moments that the seed gives.
fn mix(kinds: &[Fault], count: usize, random: &mut Pcg64Mcg) -> Vec<Fault> {
    let mut faults = Vec::from_iter(kinds.iter().copied().cycle().take(count));
    faults.shuffle(random);
    faults
}

fn campaign(
    setup: Setup,
    seed: u64,
    plan: impl FnOnce(&mut Pcg64Mcg) -> Vec<Fault>,
) -> Result<(World, Reference)> {
    let (mut random, mut world) = (Pcg64Mcg::seed_from_u64(seed), World::start(setup)?);
    let (feed, faults) = (Feed::new(&world, seed)?, plan(&mut random));
    let sent = thread::scope(|scope| {
        let (cars, vans) = (scope.spawn(|| feed.cars()), scope.spawn(|| feed.vans()));
        let result = world.await_progress().and_then(|()| {
            faults.iter().enumerate().try_for_each(|(index, &fault)| {
                println!(
                    "{} seed {seed}, fault {} of {}: {fault:?}",
                    jiff::Timestamp::now(),
                    index + 1,
                    faults.len()
                );
                fault.cause(&mut world, &feed, &mut random).with_context(|| format!("{fault:?}"))?;
                // So some come while the one before is being recovered from.
                if random.random_bool(0.4) {
                    world.await_progress()?
                } else {
                    pause(random.random_range(0.0..1.0))
                }
                world.require_all_running()
            })
        });
        // Otherwise the checker would have nothing to say of the edited fence.
        let result = result.and_then(|()| {
            eventually("an entry to the edited fence", || {
                let has_entry =
                    |events: Vec<Value>| events.iter().any(|event| event["fence"] == faults::EDITED);
                let is_done = !faults.contains(&KillAfterEdit)
                    || world.brokers.kafka.read(world::EVENTS).is_ok_and(has_entry);
                Ok(is_done.then_some(()))
            })
        });
        feed.end();
        result.and(cars.join().unwrap().and_then(|cars| Ok((cars, vans.join().unwrap()?))))
    });
    let checked = sent.and_then(|(cars, vans)| {
        let reference = Reference::new(&world, cars, vans)?;
        world.settle()?;
        let findings = reference.await_agreement(&world)?;
        ensure!(findings.is_empty(), "{}", findings.join("\n"));
        println!("{} faults: {reference}", faults.len());
        Ok(reference)
    });
    let reference =
        checked.with_context(|| format!("seed {seed}; the logs are in {}", world.keep_logs().display()))?;
    Ok((world, reference))
}

#[test]
fn a_short_mix_changes_nothing_and_planted_faults_are_found() -> Result<()> {
    let kinds = Vec::from_iter(Fault::brief().filter(|fault| ![KillLeader, LoseQuorum].contains(fault)));
    let (world, reference) = campaign(SMALL, 1, |random| mix(&kinds, kinds.len(), random))?;
    let finds =
        |text: &str| anyhow::Ok(reference.compare(&world)?.iter().any(|finding| finding.contains(text)));

    world.postgres.sql("DELETE FROM fixes WHERE key = (SELECT min(key) FROM fixes)")?;
    assert!(finds("fixes in the history: missing")?);

    let (producer, mut event) =
        (world.brokers.kafka.producer()?, world.brokers.kafka.read(world::EVENTS)?.swap_remove(0));
    event["time"] = "2001-01-01T00:00:00Z".into();
    ebbway_e2e::kafka::send(&producer, BaseRecord::to(world::EVENTS).payload(event.to_string().as_bytes()))?;
    producer.flush(ebbway_e2e::kafka::TIMEOUT)?;
    assert!(finds("one id has two contents")?);

    ebbway_e2e::server::output(&mut ebbway_e2e::server::command(world.folder(), "cp -r raw/cars raw/again"))?;
    assert!(finds("records in the archive: surplus")?);
    Ok(())
}

#[test]
#[ignore = "long: `make faults`"]
fn a_mix_with_state_in_redis_and_three_brokers() -> Result<()> {
    campaign(Setup { brokers: 3, ..SMALL }, number("SEED", 2), |random| {
        mix(&Vec::from_iter(Fault::brief()), number("FAULTS", 110) as usize, random)
    })
    .map(drop)
}

#[test]
#[ignore = "long: `make faults`"]
fn a_mix_with_state_in_postgres() -> Result<()> {
    let kinds = Vec::from_iter(Fault::brief().filter(|&fault| fault != LoseQuorum));
    campaign(Setup { state: "postgres", ..SMALL }, number("SEED", 2) + 1, |random| {
        mix(&kinds, number("FAULTS", 110) as usize, random)
    })
    .map(drop)
}

#[test]
#[ignore = "long: `make faults`"]
fn outages_that_outlast_every_timeout() -> Result<()> {
    campaign(Setup { rate: 200, ..SMALL }, 4, |_| vec![TimeOutWrites, HangRedisPastThePoll]).map(drop)
}

#[test]
#[ignore = "long: `make faults`"]
fn checkpoints_of_fifty_thousand_vehicles_that_keep_changing() -> Result<()> {
    let faults = vec![Kill, KillAfterCheckpoint, DropRedisReplies, PromoteStaleReplica, Kill];
    campaign(Setup { vehicles: 300_000, rate: 20_000, ..SMALL }, 5, |_| faults).map(drop)
}
