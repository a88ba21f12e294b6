use std::{
    future::poll_fn,
    pin::pin,
    time::{Duration, Instant},
};

use ebbway_sdo::tuning::Timing;

/// Times the work on a batch. All that it can be waiting for between two polls is the store.
#[derive(Default)]
pub struct Stopwatch {
    total: Duration,
    busy: Duration,
}

impl Stopwatch {
    pub async fn time<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, started) = (pin!(work), Instant::now());
        let result = poll_fn(|context| {
            let (polled_at, poll) = (Instant::now(), work.as_mut().poll(context));
            self.busy += polled_at.elapsed();
            poll
        })
        .await;
        self.total += started.elapsed();
        result
    }

    /// With no miss, the wait was for new keys or for timers, which no window would spare.
    pub fn timing(&self, records: usize, has_missed: bool) -> Timing {
        let (records, waiting) =
            (records as f64, if has_missed { self.total.saturating_sub(self.busy) } else { Duration::ZERO });
        Timing {
            records,
            total_s: records * self.total.as_secs_f64(),
            waiting_s: records * waiting.as_secs_f64(),
        }
    }
}
