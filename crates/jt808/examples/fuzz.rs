//! The fuzz target. `make fuzz` builds it with coverage, and runs it.

#![no_main]

#[path = "../tests/exercise/mod.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| exercise::exercise(bytes));
