//! One thread that fetches for every subscription of the process.
//!
//! A subscriber that falls behind first slows that thread, and then has its partition paused, so that
//! it holds up no other.

use std::{
    ops::Range,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
};
use tokio::{runtime::Handle, sync::mpsc};

use crate::{
    Error, Logged, Place, Settings, TIMEOUT, blocking,
    drain::{Fetched, drain},
    is_connection_noise,
};

const CHUNK_RECORDS: usize = 4096;
const CHUNK_BYTES: usize = 384 << 10;
/// Under load, what has been gathered is handed over after so many calls at the latest.
const DRAINS_PER_ROUND: usize = 64;
const IDLE_POLL: Duration = Duration::from_millis(20);
/// Pausing throws away what has been fetched ahead, so a short wait is cheaper.
const PATIENCE: Duration = Duration::from_millis(50);
const POSITION_PERIOD: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub offset: i64,
    /// Milliseconds since 1970, by the clock of the producer or of the broker.
    pub timestamp_ms: Option<i64>,
    pub bytes: &'a [u8],
}

/// Consecutive messages of one partition.
pub struct Chunk {
    bytes: Vec<u8>,
    /// Each message's offset, timestamp and end in `bytes`.
    entries: Vec<(i64, Option<i64>, usize)>,
    /// The offset to go on from. It passes transaction markers, so a chunk may have no records.
    pub next_offset: i64,
    pub fetched_at: Instant,
}

impl Chunk {
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.entries.iter().scan(0, |start, &(offset, timestamp_ms, end)| {
            Some(Record { offset, timestamp_ms, bytes: &self.bytes[std::mem::replace(start, end)..end] })
        })
    }

    fn empty(next_offset: i64) -> Self {
        Self { bytes: Vec::new(), entries: Vec::new(), next_offset, fetched_at: Instant::now() }
    }
}

/// Dropping it ends the fetching.
pub struct Subscription {
    place: Place,
    chunks: mpsc::Receiver<Chunk>,
}

impl Subscription {
    /// Fails if some offset has left the log, or if the partition was subscribed to again. Cancelling loses nothing.
    pub async fn next(&mut self) -> Result<Chunk, Error> {
        self.chunks.recv().await.ok_or_else(|| Error::Interrupted(self.place.clone()))
    }
}

pub struct Fetcher {
    consumer: Arc<BaseConsumer<Logged>>,
    requests: crossbeam_channel::Sender<Feed>,
}

impl Fetcher {
    /// It does not join `group`, and only reads its committed offsets.
    pub fn start(settings: &Settings, group: &str) -> Result<Self, Error> {
        let config = settings.consumer(
            group,
            &[
                ("auto.offset.reset", "error"),
                ("isolation.level", "read_committed"),
                ("fetch.wait.max.ms", "100"),
                ("fetch.queue.backoff.ms", "2"),
                ("fetch.max.bytes", "1048576"),
                ("max.partition.fetch.bytes", "262144"),
                ("queued.min.messages", "10000"),
                ("queued.max.messages.kbytes", "2048"),
            ],
        );
        let consumer: Arc<BaseConsumer<Logged>> = Arc::new(config.create_with_context(Logged)?);
        let (requests, inbox) = crossbeam_channel::unbounded();
        let poller = Poller { consumer: consumer.clone(), runtime: Handle::current(), feeds: Vec::new() };
        thread::spawn(move || poller.run(&inbox));
        Ok(Self { consumer, requests })
    }

    pub fn subscribe(&self, place: &Place, offset: i64) -> Subscription {
        let (sender, chunks) = mpsc::channel(1);
        // If the thread is gone, the subscription fails at its first read.
        _ = self.requests.send(Feed {
            place: place.clone(),
            sender,
            chunk: Chunk::empty(offset),
            sent_offset: offset,
            since: Instant::now(),
            is_paused: false,
        });
        Subscription { place: place.clone(), chunks }
    }

    /// Shows `visit` the records at `offsets`, which must all be in the log.
    pub async fn read<E: From<Error>>(
        &self,
        place: &Place,
        offsets: Range<i64>,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut subscription, mut reached) = (self.subscribe(place, offsets.start), offsets.start);
        while reached < offsets.end {
            let chunk = subscription.next().await?;
            chunk.records().take_while(|record| record.offset < offsets.end).try_for_each(&mut visit)?;
            reached = chunk.next_offset;
        }
        Ok(())
    }

    pub async fn committed(&self, place: &Place) -> Result<Option<i64>, Error> {
        let (consumer, place) = (self.consumer.clone(), place.clone());
        blocking(move || {
            let committed = consumer.committed_offsets(list(&place, Offset::Invalid)?, TIMEOUT)?;
            let Some(entry) = committed.elements().pop() else { return Ok(None) };
            entry.error()?;
            Ok(entry.offset().to_raw().filter(|&offset| offset >= 0))
        })
        .await
    }
}

fn list(place: &Place, offset: Offset) -> Result<TopicPartitionList, KafkaError> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(&place.topic, place.partition.into(), offset).map(|()| list)
}

struct Feed {
    place: Place,
    sender: mpsc::Sender<Chunk>,
    chunk: Chunk,
    sent_offset: i64,
    since: Instant,
    is_paused: bool,
}

impl Feed {
    fn push(&mut self, Record { offset, timestamp_ms, bytes }: Record) {
        let chunk = &mut self.chunk;
        // After a pause, a message that was already on its way comes again.
        if offset >= chunk.next_offset {
            if chunk.entries.is_empty() {
                chunk.fetched_at = Instant::now();
            }
            chunk.bytes.extend_from_slice(bytes);
            chunk.entries.push((offset, timestamp_ms, chunk.bytes.len()));
            chunk.next_offset = offset + 1;
        }
    }

    fn is_full(&self) -> bool {
        self.chunk.entries.len() >= CHUNK_RECORDS || self.chunk.bytes.len() >= CHUNK_BYTES
    }
}

struct Poller {
    consumer: Arc<BaseConsumer<Logged>>,
    runtime: Handle,
    feeds: Vec<Feed>,
}

impl Poller {
    fn run(mut self, inbox: &crossbeam_channel::Receiver<Feed>) {
        let (consumer, mut positions_read_at) = (self.consumer.clone(), Instant::now());
        let (mut current, mut is_busy) = (0, false);
        loop {
            // The safe call can wait, and passes on the client's log.
            match consumer.poll(if is_busy { Duration::ZERO } else { IDLE_POLL }) {
                Some(Ok(message)) => {
                    let (timestamp_ms, bytes) =
                        (message.timestamp().to_millis(), message.payload().unwrap_or_default());
                    let record = Record { offset: message.offset(), timestamp_ms, bytes };
                    self.deliver(
                        &Fetched {
                            topic: message.topic().as_bytes(),
                            partition: message.partition(),
                            record,
                        },
                        &mut current,
                    );
                }
                Some(Err(error)) => self.complain(&error),
                None => {}
            }
            is_busy = (0..DRAINS_PER_ROUND).all(|_| {
                0 < drain(&consumer, |fetched| match fetched {
                    Ok(fetched) => self.deliver(&fetched, &mut current),
                    Err(error) => self.complain(&error),
                })
            });
            if positions_read_at.elapsed() > POSITION_PERIOD {
                self.pass_markers();
                positions_read_at = Instant::now();
            }
            (0..self.feeds.len()).for_each(|index| self.hand_over(index));
            self.drop_feeds(|feed| feed.sender.is_closed());
            loop {
                match inbox.try_recv() {
                    Ok(feed) => self.add(feed),
                    Err(error) if error.is_empty() => break,
                    Err(_) => return,
                }
            }
        }
    }

    /// `current` remembers the feed of the message before, since messages come in runs.
    #[inline]
    fn deliver(&mut self, &Fetched { topic, partition, record }: &Fetched, current: &mut usize) {
        let is_its = |feed: &Feed| {
            i32::from(feed.place.partition) == partition && feed.place.topic.as_bytes() == topic
        };
        if !self.feeds.get(*current).is_some_and(is_its) {
            let Some(index) = self.feeds.iter().position(is_its) else { return };
            *current = index;
        }
        self.feeds[*current].push(record);
        if self.feeds[*current].is_full() {
            self.hand_over(*current);
        }
    }

    fn hand_over(&mut self, index: usize) {
        let feed = &mut self.feeds[index];
        if feed.chunk.next_offset == feed.sent_offset {
            return;
        }
        let must_wait = feed.is_full() && !feed.is_paused;
        let permit = feed.sender.try_reserve().ok().or_else(|| {
            must_wait.then(|| {
                self.runtime.block_on(async {
                    tokio::time::timeout(PATIENCE, feed.sender.reserve()).await.ok()?.ok()
                })
            })?
        });
        let is_stuck = permit.is_none() && (must_wait || feed.is_paused);
        if let Some(permit) = permit {
            feed.sent_offset = feed.chunk.next_offset;
            let mut next = Chunk::empty(feed.sent_offset);
            next.bytes.reserve(feed.chunk.bytes.len());
            next.entries.reserve(feed.chunk.entries.len());
            permit.send(std::mem::replace(&mut feed.chunk, next));
        }
        if is_stuck != std::mem::replace(&mut feed.is_paused, is_stuck) {
            let result = list(&feed.place, Offset::Invalid).and_then(|list| {
                if is_stuck { self.consumer.pause(&list) } else { self.consumer.resume(&list) }
            });
            result.unwrap_or_else(|error| tracing::warn!("cannot pace {}: {error}", feed.place));
        }
    }

    /// The client skips transaction markers in silence, and only its position shows it.
    fn pass_markers(&mut self) {
        let Ok(positions) = self.consumer.position() else { return };
        // For a moment after it was assigned, a partition may still show the position of an earlier reader.
        for feed in self.feeds.iter_mut().filter(|feed| feed.since.elapsed() > POSITION_PERIOD) {
            if let Some(Offset::Offset(position)) = positions
                .find_partition(&feed.place.topic, feed.place.partition.into())
                .map(|entry| entry.offset())
            {
                feed.chunk.next_offset = feed.chunk.next_offset.max(position);
            }
        }
    }

    fn add(&mut self, feed: Feed) {
        let (topic, is_known) =
            (feed.place.topic.clone(), self.feeds.iter().any(|other| other.place.topic == feed.place.topic));
        self.drop_feeds(|other| other.place == feed.place);
        match list(&feed.place, Offset::Offset(feed.sent_offset))
            .and_then(|list| self.consumer.incremental_assign(&list))
        {
            Ok(()) => self.feeds.push(Feed { since: Instant::now(), ..feed }),
            Err(error) => tracing::warn!("cannot read {}: {error}", feed.place),
        }
        // By itself the client looks for the leaders of a new topic only once a second.
        if !is_known {
            _ = self.consumer.fetch_metadata(Some(&topic), PATIENCE);
        }
    }

    fn drop_feeds(&mut self, is_done: impl Fn(&Feed) -> bool) {
        for feed in self.feeds.extract_if(.., |feed| is_done(feed)) {
            let unassign =
                |list| self.consumer.resume(&list).and_then(|()| self.consumer.incremental_unassign(&list));
            if let Err(error) = list(&feed.place, Offset::Invalid).and_then(unassign) {
                tracing::warn!("cannot stop reading {}: {error}", feed.place);
            }
        }
    }

    fn complain(&mut self, error: &KafkaError) {
        match error.rdkafka_error_code() {
            // It does not say which partition, so every subscriber must look at its own offsets.
            Some(RDKafkaErrorCode::AutoOffsetReset) => self.drop_feeds(|_| true),
            _ if is_connection_noise(error) => {}
            _ => tracing::warn!("Kafka: {error}"),
        }
    }
}
