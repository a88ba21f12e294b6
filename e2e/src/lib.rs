//! What the end-to-end tests and the benchmarks share.

pub mod kafka;
pub mod measure;
pub mod redis;
pub mod server;

use std::path::{Path, PathBuf};

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
