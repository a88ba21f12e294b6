//! JT/T 808 of 2011, 2013 and 2019, as terminals really speak it. Nothing here does I/O or reads a clock.

mod frame;
mod location;
pub mod message;
mod obd;
mod parts;
mod record;
mod terminal;

pub use frame::{Frame, FrameError, Header, Part, Reader};
pub use location::Location;
pub use message::Message;
pub use parts::{Joined, Parts};
pub use record::{Recorder, Report};
pub use terminal::Terminal;

/// Takes the first bytes off a slice, if it has so many.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_u16(bytes: &mut &[u8]) -> Option<u16> {
    take(bytes).map(u16::from_be_bytes)
}

/// Of up to eight bytes.
fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Without its padding.
fn text(bytes: &[u8]) -> String {
    encoding_rs::GBK.decode_without_bom_handling(bytes).0.trim_matches(['\0', ' ']).into()
}
