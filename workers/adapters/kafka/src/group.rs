//! Membership of a consumer group, with cooperative rebalancing. It fetches nothing.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    ClientContext, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance},
    error::KafkaError,
};
use tokio::sync::{mpsc, oneshot};

use crate::{Error, Logged, Place, Settings, is_connection_noise, is_lasting};

const POLL: Duration = Duration::from_millis(50);
/// A member learns of a rebalance by its heartbeat, and partitions that move wait for all to have learnt.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(250);
const COMMIT_PERIOD: Duration = Duration::from_secs(1);

pub enum Change {
    /// May be empty, for a member that gets nothing.
    Assigned(Vec<Place>),
    /// The group waits until `done` is dropped. If `is_lost`, others may own the partitions already.
    Revoked { places: Vec<Place>, is_lost: bool, done: oneshot::Sender<()> },
}

enum Request {
    Commit(Place, i64),
    Rejoin,
    Leave,
}

#[derive(Clone)]
pub struct Group {
    requests: crossbeam_channel::Sender<Request>,
}

impl Group {
    /// The changes end once the group has been left.
    pub fn join(
        settings: &Settings,
        name: &str,
        topics: Vec<String>,
    ) -> Result<(Self, mpsc::Receiver<Change>), Error> {
        let [session, heartbeat] =
            [settings.session_timeout, HEARTBEAT_PERIOD].map(|time| time.as_millis().to_string());
        let config = settings
            .consumer(name, &[("session.timeout.ms", &session), ("heartbeat.interval.ms", &heartbeat)]);
        let ((changes, listener), (requests, inbox)) = (mpsc::channel(1), crossbeam_channel::unbounded());
        let consumer: BaseConsumer<Member> =
            config.create_with_context(Member { changes, inbox, pending: Mutex::default() })?;
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        thread::spawn(move || serve(&consumer, &topics));
        Ok((Self { requests }, listener))
    }

    /// The offset is committed soon after, and before its partition is handed over.
    pub fn commit(&self, place: &Place, offset: i64) {
        _ = self.requests.send(Request::Commit(place.clone(), offset));
    }

    /// Gives up all partitions and asks anew, which settles who owns them.
    pub fn rejoin(&self) {
        _ = self.requests.send(Request::Rejoin);
    }

    pub fn leave(&self) {
        _ = self.requests.send(Request::Leave);
    }
}

struct Member {
    changes: mpsc::Sender<Change>,
    inbox: crossbeam_channel::Receiver<Request>,
    pending: Mutex<Pending>,
}

/// What has been asked for and not yet done.
#[derive(Default)]
struct Pending {
    /// For each owned partition. They are committed again and again, as a commit fails during a rebalance.
    offsets: HashMap<Place, i64>,
    rejoin: bool,
    leave: bool,
}

impl Member {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        for request in self.inbox.try_iter() {
            match request {
                Request::Commit(place, offset) => _ = pending.offsets.insert(place, offset),
                Request::Rejoin => pending.rejoin = true,
                Request::Leave => pending.leave = true,
            }
        }
        pending
    }
}

fn commit(consumer: &BaseConsumer<Member>, mode: CommitMode) {
    let mut offsets = TopicPartitionList::new();
    for (place, &offset) in &consumer.context().pending().offsets {
        _ = offsets.add_partition_offset(&place.topic, place.partition.into(), Offset::Offset(offset));
    }
    // A commit that fails only means that more is read again.
    if offsets.count() > 0
        && let Err(error) = consumer.commit(&offsets, mode)
    {
        tracing::debug!("cannot commit offsets: {error}");
    }
}

fn serve(consumer: &BaseConsumer<Member>, topics: &[String]) {
    let mut committed_at = Instant::now();
    while !consumer.context().pending().leave {
        match consumer.poll(POLL) {
            Some(Err(error)) if error.rdkafka_error_code().is_some_and(is_lasting) => {
                return tracing::error!("Kafka: {error}");
            }
            Some(Err(error)) if !is_connection_noise(&error) => tracing::warn!("Kafka: {error}"),
            _ => {}
        }
        if committed_at.elapsed() > COMMIT_PERIOD {
            commit(consumer, CommitMode::Async);
            committed_at = Instant::now();
        }
        if consumer.context().pending().rejoin {
            consumer.unsubscribe();
            while consumer.assignment().is_ok_and(|owned| owned.count() > 0) {
                consumer.poll(POLL);
            }
            consumer.context().pending().rejoin = false;
            if let Err(error) = consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>()) {
                return tracing::error!("cannot join the group again: {error}");
            }
        }
    }
}

fn places(list: &TopicPartitionList) -> Vec<Place> {
    list.elements()
        .iter()
        .map(|entry| Place { topic: entry.topic().into(), partition: entry.partition() as u16 })
        .collect()
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Logged.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        Logged.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        if let Rebalance::Revoke(list) = rebalance {
            let ((done, is_done), is_lost) = (oneshot::channel(), consumer.assignment_lost());
            _ = self.changes.blocking_send(Change::Revoked { places: places(list), is_lost, done });
            _ = is_done.blocking_recv();
            if !is_lost {
                commit(consumer, CommitMode::Sync);
            }
            let revoked = places(list);
            self.pending().offsets.retain(|place, _| !revoked.contains(place));
        }
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        if let Rebalance::Assign(list) = rebalance {
            if let Err(error) = consumer.pause(list) {
                tracing::warn!("Kafka: {error}");
            }
            _ = self.changes.blocking_send(Change::Assigned(places(list)));
        }
    }
}
