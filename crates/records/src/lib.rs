//! Records, and the decoding of text into batches of them.
//!
//! Decoding is a function of one piece of text alone, so pieces can be decoded on any thread, and
//! where a stream is cut into pieces changes nothing.

mod batch;
mod csv;
mod decoder;
mod fields;
mod header;
mod jsonl;
mod key;
mod message;
pub mod nmea;
mod number;
mod rejection;
mod signals;
mod skeleton;
mod time;
mod timestamp;
mod value;

pub use batch::{Batch, Fix, Row};
pub use decoder::{Decoder, Layout, MAX_LINE_BYTES};
pub use fields::Schema;
pub use header::{HeaderError, find_column};
pub use key::{KeyHash, MAX_KEY_BYTES, canonical_key};
pub use message::{Message, MessageDecoder, without_line_end};
pub use rejection::{Fault, Rejection};
pub use signals::{ENDS_WINDOW, Signals, UNREADABLE};
pub use timestamp::Timestamp;
pub use value::Value;
