use std::{fs, sync::atomic::Ordering::Relaxed};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use ebbway_e2e::{
    link::{Link, Quality},
    redis::Redis,
    server::{eventually, output},
};
use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use serde_json::json;

use crate::{
    feed::Feed,
    world::{REDIS, SESSION_S, World, pause},
};

/// The name of the fence that is edited.
pub const EDITED: &str = "edited";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Fault {
    Kill,
    KillBeforeFlush,
    KillAfterFlush,
    KillAfterCheckpoint,
    KillAfterIdleTicks,
    KillAfterEdit,
    KillAfterRetune,
    Freeze,
    FreezeBeforeClaim,
    Scale,
    DropRedisReplies,
    PromoteStaleReplica,
    FlushScripts,
    FillRedis,
    HangRedis,
    DropKafkaReplies,
    KillLeader,
    LoseQuorum,
    AbortTransaction,
    KillGateway,
    FailWebhook,
    CrashPostgres,
    RollBackPostgres,
    FailArchive,
    TimeOutWrites,
    HangRedisPastThePoll,
}

use Fault::*;

fn through(links: &[Link], quality: Quality, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    links.iter().for_each(|link| link.set(quality));
    let result = meanwhile();
    links.iter().for_each(|link| link.set(Quality::Up));
    result
}

impl Fault {
    /// All but those that outlast a timeout.
    pub fn brief() -> impl Iterator<Item = Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|fault| ![TimeOutWrites, HangRedisPastThePoll].contains(fault))
    }

    /// Returns once the fault is over, and not its effects.
    pub fn cause(self, world: &mut World, feed: &Feed, random: &mut Pcg64Mcg) -> Result<()> {
        let (victim, moment_s) = (random.random_range(0..world.workers.len()), random.random_range(1.1..2.0));
        let (to_kafka, to_redis, brokers) =
            (world.brokers.links.clone(), [world.to_redis.clone()], world.setup.brokers);
        let wait = |seconds| {
            move || {
                pause(seconds);
                anyhow::Ok(())
            }
        };
        let kill_after = |world: &mut World, seconds| {
            pause(seconds);
            world.workers.remove(victim);
            world.add_worker()
        };
        match self {
            Kill => kill_after(world, 0.0),
            KillBeforeFlush => through(&to_kafka, Quality::NoRequests, || kill_after(world, moment_s)),
            KillAfterFlush => through(&to_redis, Quality::NoRequests, || kill_after(world, moment_s)),
            KillAfterCheckpoint => through(&to_redis, Quality::NoAnswers, || kill_after(world, moment_s)),
            KillAfterIdleTicks => {
                let _quiet = feed.turn.lock();
                kill_after(world, 1.0 + moment_s)
            }
            KillAfterEdit => {
                let some =
                    Vec::from_iter((0..world.setup.vehicles.min(1000)).map(|number| format!("car-{number}")));
                let circle = json!({"name": EDITED, "radius": random.random_range(2000..9000), "vehicles": random.random_bool(0.7).then_some(some)});
                let fence = json!({"type": "Feature", "properties": circle, "geometry": {"type": "Point", "coordinates": [117, 30]}});
                fs::write(world.folder().join("edit.json"), fence.to_string())?;
                eventually("an edit", || {
                    Ok(output(&mut world.ebbway("fence set world.yaml edit.json")?).ok())
                })?;
                kill_after(world, moment_s - 1.1)
            }
            KillAfterRetune => {
                world.set_expiry(["1ms", "7s", "10m"][random.random_range(0..3)])?;
                kill_after(world, moment_s)
            }
            Freeze => {
                world.workers[victim].signal("STOP")?;
                pause(SESSION_S + 2.0 * moment_s);
                world.workers[victim].signal("CONT")
            }
            // It has its partitions from the group, and its claims are still to be sent when it wakes.
            FreezeBeforeClaim => {
                world.workers.remove(victim);
                world.add_worker()?;
                let newest = world.workers.last().unwrap();
                pause(0.3);
                through(&to_redis, Quality::NoRequests, || {
                    wait(SESSION_S + moment_s)().and_then(|()| newest.signal("STOP"))
                })?;
                pause(SESSION_S + moment_s);
                newest.signal("CONT")
            }
            Scale if world.workers.len() < 3 => world.add_worker(),
            Scale => {
                let mut leaving = world.workers.remove(victim);
                leaving.signal("TERM")?;
                ensure!(leaving.await_exit()?.success(), leaving.log());
                Ok(())
            }
            DropRedisReplies => through(&to_redis, Quality::NoAnswers, wait(moment_s)),
            PromoteStaleReplica => {
                let replica = Redis::start(&format!("{REDIS} --replicaof 127.0.0.1 {}", world.redis.port))?;
                eventually("a replica", || {
                    Ok(replica.cli("info replication")?.contains("master_link_status:up").then_some(()))
                })?;
                replica.cli("replicaof no one")?;
                pause(2.0 * moment_s);
                world.to_redis.lead_to(&format!("127.0.0.1:{}", replica.port));
                world.redis = replica;
                Ok(())
            }
            FlushScripts => world.redis.cli("script flush").map(drop),
            FillRedis => {
                world.redis.cli("config set maxmemory 1")?;
                pause(moment_s);
                world.redis.cli("config set maxmemory 0").map(drop)
            }
            HangRedis | HangRedisPastThePoll => {
                world.redis.server.signal("STOP")?;
                pause(if self == HangRedis { 2.0 * moment_s } else { 310.0 });
                world.redis.server.signal("CONT")
            }
            DropKafkaReplies => through(&to_kafka, Quality::NoAnswers, wait(moment_s)),
            TimeOutWrites => through(&to_kafka, Quality::NoRequests, wait(35.0)),
            KillLeader => world.brokers.without(&[random.random_range(0..brokers)], || pause(3.0 * moment_s)),
            LoseQuorum => {
                let survivor = random.random_range(0..brokers);
                world.brokers.without(&Vec::from_iter((0..brokers).filter(|&node| node != survivor)), || {
                    pause(3.0 * moment_s)
                })
            }
            AbortTransaction => feed.abort_a_transaction(),
            KillGateway => world.restart_gateway(),
            FailWebhook => {
                world.is_webhook_down.store(true, Relaxed);
                pause(moment_s);
                world.is_webhook_down.store(false, Relaxed);
                Ok(())
            }
            CrashPostgres => world.postgres.crash_and("true"),
            RollBackPostgres => {
                world.postgres.crash_and("cp -a data earlier")?;
                pause(2.0 * moment_s);
                world.postgres.crash_and("rm -r data && mv earlier data")
            }
            // A file is in the way of the day's folder, so spans are claimed and cannot be written.
            FailArchive => {
                let [folder, aside] = ["raw/cars", "aside"].map(|name| world.folder().join(name));
                eventually("the archive", || Ok(folder.exists().then_some(())))?;
                let signal_all = |name| world.workers.iter().try_for_each(|worker| worker.signal(name));
                signal_all("STOP")?;
                fs::rename(&folder, &aside).and_then(|()| fs::write(&folder, ""))?;
                signal_all("CONT")?;
                pause(1.0 + moment_s);
                signal_all("STOP")?;
                fs::remove_file(&folder).and_then(|()| fs::rename(&aside, &folder))?;
                signal_all("CONT")
            }
        }
    }
}
