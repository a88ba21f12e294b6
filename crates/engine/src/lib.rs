//! The engine: batches of records go into a [`Partition`], and events come out.
//!
//! A partition does no I/O of its own and reads no clock. What it emits depends only on its records,
//! their [`StreamClock`] times and its [`Pipeline`]: never on batch sizes, eviction or restarts.

mod attachment;
mod clock;
pub mod episode;
mod event;
pub mod exchange;
mod output;
mod partition;
mod pipeline;
mod stage;
mod track;
mod vehicle;

pub use attachment::{Attachment, Attachments};
pub use clock::StreamClock;
pub use event::Event;
pub use output::{Accounts, Emitted, Output, Trigger, View};
pub use partition::{Error, Feed, Partition};
pub use pipeline::Pipeline;
pub use stage::{Context, Stage, Step};
pub use track::SILENCE;
