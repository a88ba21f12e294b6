//! The `ebbway` binary, run as users run it.

mod cleaning;
mod determinism;
mod examples;
mod fences;
mod harness;
mod inputs;
mod queries;
mod speeding;
mod state;
mod tune;
