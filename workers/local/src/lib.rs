//! What the binaries share: a topology's file, and a run of it in one process.

pub mod fences;
pub mod managed;
pub mod policy;
pub mod run;
mod secrets;
pub mod support;
pub mod text;
mod topology_file;

use std::{
    io,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use ebbway_records::Timestamp;
pub use secrets::SecretFolder;
pub use topology_file::TopologyFile;

/// What a shell reports for a process that its reader has left.
const BROKEN_PIPE: u8 = 128 + 13;

/// Tells the user of a failure.
pub fn exit_code(result: anyhow::Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return BROKEN_PIPE.into();
        }
        text::tell(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

/// The time so long ago, by this machine's clock.
pub fn wall_time_before(earlier: Duration) -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(earlier)
}
