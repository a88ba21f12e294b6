//! `ebbway worker`, on a real Kafka broker and real Redis servers. `make test` installs them.

mod edits;
mod faults;
mod gateway;
mod harness;
mod http;
mod managed;
mod operations;
mod queries;
mod refusals;
mod servers;
mod terminals;
