//! The agent as its users run it, with a real Mosquitto, Kafka and Modbus server.

mod arm;
mod cluster;
mod files;
mod harness;
mod inputs;
mod operation;
mod outages;
mod stored;
