//! The engine: batches of records go into a [`Partition`], and events come out.
//!
//! A partition does no I/O of its own and reads no clock. What it emits depends only on its records,
//! their [`StreamClock`] times and its [`Pipeline`]: never on batch sizes, eviction or restarts.

mod attachment;
mod clock;
mod doubt;
pub mod episode;
mod event;
pub mod exchange;
mod feed;
pub mod flow;
mod output;
mod partition;
mod pipeline;
pub mod quiet;
mod retrace;
mod row_stage;
mod stage;
mod subject;
mod track;

pub use attachment::{Attachment, Attachments};
pub use clock::StreamClock;
pub use doubt::Doubt;
pub use event::{Event, EventWriter, ResultRow};
pub use feed::{Feed, Stamps};
pub use output::{Accounts, Emitted, KeptFix, Output, Trigger, View};
pub use partition::{Error, Letter, Partition};
pub use pipeline::Pipeline;
pub use retrace::retrace;
pub use row_stage::{Cargo, Record, RowContext, RowStage};
pub use stage::{Context, Report, Stage, Step};
pub use track::SILENCE;
