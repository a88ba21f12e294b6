use std::{
    io::{self, Read},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    CheckingOrder,
    Sorting,
    #[default]
    Reading,
}

/// How far the reading has come.
#[derive(Default)]
pub struct Progress(Mutex<(Phase, Option<u64>, Counter)>);

/// Each phase has its own, so that a reader which is still winding down adds nothing to the next.
pub(crate) type Counter = Arc<AtomicU64>;

impl Progress {
    /// The phase, and the share of it that is done if its size is known.
    pub fn get(&self) -> (Phase, Option<f64>) {
        let (phase, total, done) = &*self.lock();
        (*phase, total.map(|total| done.load(Relaxed) as f64 / total.max(1) as f64))
    }

    pub(crate) fn begin(&self, phase: Phase, total: Option<u64>) {
        *self.lock() = (phase, total, Counter::default());
    }

    pub(crate) fn counter(&self) -> Counter {
        self.lock().2.clone()
    }

    pub(crate) fn add(&self, amount: usize) {
        self.lock().2.fetch_add(amount as u64, Relaxed);
    }

    fn lock(&self) -> MutexGuard<'_, (Phase, Option<u64>, Counter)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Counted<R>(pub R, pub Counter);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| _ = self.1.fetch_add(bytes as u64, Relaxed))
    }
}
