//! The chart, the operator and the workers on a real cluster. `make e2e` makes one, and runs these in turn.

mod console;
mod fleet;
mod harness;
mod hundred;
mod lifecycle;
mod manual;
mod objects;
mod schema;
mod terminals;
