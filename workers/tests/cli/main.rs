//! The `ebbway` binary, run as users run it.

mod behaviour;
mod cleaning;
mod determinism;
mod device_logs;
mod examples;
mod fences;
mod harness;
mod history;
mod inputs;
mod limits;
mod queries;
mod speeding;
mod state;
mod trips;
mod tune;
