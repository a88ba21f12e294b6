//! Tells the failures that pass from those that need a person.

use std::time::Duration;

use anyhow::{Error, Result};
use ebbway_engine::Error::{Attachments, State};
use ebbway_sdo::{StoreError, sealed::Damaged, versioned::FormatError};

/// Going on would give wrong results.
#[derive(Debug, thiserror::Error)]
#[error("refusing to go on: {0}")]
pub struct Refusal(pub String);

/// Another worker has claimed the partition, or the store has rolled back.
pub fn is_fenced(error: &Error) -> bool {
    error.chain().any(|cause| {
        matches!(cause.downcast_ref(), Some(StoreError::Fenced(_)))
            || matches!(cause.downcast_ref(), Some(State(ebbway_sdo::Error::Store(StoreError::Fenced(_)))))
    })
}

pub fn is_lasting(error: &Error) -> bool {
    error.chain().any(|cause| {
        cause.is::<Refusal>()
            || cause.is::<FormatError>()
            || cause.is::<Damaged>()
            || cause
                .downcast_ref()
                .is_some_and(|error| !matches!(error, State(ebbway_sdo::Error::Store(_)) | Attachments(_)))
            || cause.downcast_ref().is_some_and(ebbway_kafka::Error::is_lasting)
            || cause.downcast_ref().is_some_and(ebbway_redis::Error::is_lasting)
            || cause.downcast_ref().is_some_and(ebbway_postgres::Error::is_lasting)
            || cause.downcast_ref().is_some_and(ebbway_history::Error::is_lasting)
    })
}

/// Waits that double, from a tenth of a second up to five.
pub struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(Duration::from_millis(100))
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = (self.0 * 2).min(Duration::from_secs(5));
    }
}

/// Tries until it succeeds or meets a lasting failure.
pub async fn persist<T, Attempt: Future<Output = Result<T>>>(
    mut attempt: impl FnMut() -> Attempt,
) -> Result<T> {
    let mut backoff = Backoff::new();
    loop {
        match attempt().await {
            Err(error) if !is_lasting(&error) => tracing::warn!("{error:#}; trying again"),
            result => return result,
        }
        backoff.wait().await;
    }
}
