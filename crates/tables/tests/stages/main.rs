//! The stages that read rows, on the engine's partitions, with no files or servers.

mod chains;
mod harness;
mod mistakes;
mod oracle;
mod random_sql;
mod sqlite;
mod thresholds;
mod time;
