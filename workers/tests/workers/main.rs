//! `ebbway worker`, `gateway` and `api`, on real Kafka, Redis, PostgreSQL and S3 servers. `make test` installs them.

mod access;
mod api;
mod archive;
mod console;
mod edits;
mod faults;
mod gateway;
mod harness;
mod history;
mod managed;
mod manual;
mod operations;
mod platform;
mod queries;
mod refusals;
mod servers;
mod stored;
mod terminals;
