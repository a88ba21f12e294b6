//! Where the inputs leave messages until the spool takes them.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, Instant},
};

use ebbway_local::wall_time_before;
use ebbway_records::{Fault, Rejection, Timestamp};
use tokio::sync::Notify;

use crate::{
    clock::Clock,
    counts::{Counts, DROPPED, INPUT_UP, RECEIVED_BYTES},
    ledger::Message,
};

/// With what each message takes beside its text.
const MAX_BYTES: usize = 64 << 10;
/// A broker sends no more while so many are unacknowledged: RabbitMQ's default is the least that is usual.
const ACKS_PER_SYNC: usize = 10;
const COMPLAINT_PERIOD: Duration = Duration::from_secs(60);

/// What to do once a message is durable, and how to know it again if its broker repeats it.
pub struct Receipt {
    pub fingerprint: u64,
    pub may_be_a_repeat: bool,
    pub acknowledge: Box<dyn FnOnce()>,
}

pub struct Letter {
    pub source: Rc<str>,
    pub message: Message,
    pub receipt: Option<Receipt>,
}

#[derive(Default)]
pub struct Pile {
    pub letters: Vec<Letter>,
    /// What could not even be made a record.
    pub rejected: Vec<Rejection>,
    bytes: usize,
    acks: usize,
}

pub struct Inbox {
    pub counts: Rc<Counts>,
    pub clock: RefCell<Clock>,
    pub is_full: Cell<bool>,
    /// By source, when its other end last showed that the link works, for those that can tell.
    pub vouched_at: RefCell<BTreeMap<Rc<str>, Instant>>,
    pile: RefCell<Pile>,
    is_due: Notify,
    has_room: Notify,
}

impl Inbox {
    pub fn new(counts: Rc<Counts>, time: Timestamp) -> Self {
        let (is_full, vouched_at, pile, is_due, has_room) = Default::default();
        Self {
            counts,
            clock: RefCell::new(Clock::resume(time, Instant::now())),
            is_full,
            vouched_at,
            pile,
            is_due,
            has_room,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.borrow_mut().read(wall_time_before(Duration::ZERO), Instant::now())
    }

    /// Waits until there is so much that it should not wait for the next tick.
    pub async fn due(&self) {
        self.is_due.notified().await
    }

    pub fn take(&self) -> Pile {
        self.has_room.notify_waiters();
        self.pile.take()
    }

    async fn add(&self, bytes: usize, add: impl FnOnce(&mut Pile)) {
        while self.pile.borrow().bytes >= MAX_BYTES {
            self.has_room.notified().await;
        }
        let mut pile = self.pile.borrow_mut();
        pile.bytes += bytes + size_of::<Letter>();
        add(&mut pile);
        if pile.bytes >= MAX_BYTES || pile.acks >= ACKS_PER_SYNC {
            self.is_due.notify_one();
        }
    }
}

/// One source's way into the inbox.
#[derive(Clone)]
pub struct Slot {
    inbox: Rc<Inbox>,
    pub source: Rc<str>,
    complained_at: Rc<Cell<Option<Instant>>>,
}

impl Slot {
    pub fn new(inbox: &Rc<Inbox>, source: &str) -> Self {
        inbox.counts.set(INPUT_UP, source, 0);
        inbox.counts.add(DROPPED, source, 0);
        Self { inbox: inbox.clone(), source: source.into(), complained_at: Rc::default() }
    }

    pub fn vouch(&self) {
        self.inbox.vouched_at.borrow_mut().insert(self.source.clone(), Instant::now());
    }

    pub fn count_bytes(&self, bytes: usize) {
        self.inbox.counts.add(RECEIVED_BYTES, &self.source, bytes as u64);
    }

    /// For a sender that can wait for as long as the spool is full.
    pub async fn put(&self, text: Vec<u8>, line: u64, receipt: Option<Receipt>) {
        let add = |pile: &mut Pile, text| {
            pile.acks += usize::from(receipt.is_some());
            pile.letters.push(Letter {
                source: self.source.clone(),
                message: Message { arrived: self.inbox.now(), line, text },
                receipt,
            });
        };
        self.inbox.add(text.len(), |pile| add(pile, text)).await
    }

    /// For one that cannot.
    pub async fn offer(&self, text: Vec<u8>) {
        if self.has_room() {
            self.put(text, 0, None).await
        }
    }

    pub async fn reject(&self, text: &[u8], reason: &str) {
        if self.has_room() {
            let rejection = Rejection::new(
                &self.source,
                0,
                Fault::Malformed,
                reason.into(),
                &text[..text.len().min(4096)],
            );
            self.inbox.add(rejection.text.len(), |pile| pile.rejected.push(rejection)).await
        }
    }

    fn has_room(&self) -> bool {
        if self.inbox.is_full.get() {
            self.inbox.counts.add(DROPPED, &self.source, 1);
            let dropped = self.inbox.counts.get(DROPPED, &self.source).unwrap_or(0);
            self.complain(format_args!("the spool is full, so messages are dropped: {dropped} so far"));
        }
        !self.inbox.is_full.get()
    }

    /// At most once a minute, as a log is on flash too.
    pub fn complain(&self, message: std::fmt::Arguments) {
        if self.complained_at.get().is_none_or(|at| at.elapsed() > COMPLAINT_PERIOD) {
            self.complained_at.set(Some(Instant::now()));
            tracing::warn!("{}: {message}", self.source);
        }
    }

    pub fn set_up(&self, is_up: bool) {
        if self.inbox.counts.set(INPUT_UP, &self.source, is_up.into()) != u64::from(is_up) {
            self.complained_at.set(None);
            is_up.then(|| tracing::info!("{}: reading", self.source));
        }
    }
}
