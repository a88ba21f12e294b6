//! The resources that users write, and the checks on them.
//!
//! The doc comment of each field is the user's reference: it ends up in the generated CRDs. A choice
//! between kinds is a set of optional fields, because Kubernetes schemas cannot express tagged enums.

mod api;
mod connections;
mod devices;
mod manifest;
mod policy;
mod problem;
mod query;
mod sinks;
mod source;
mod stage;
mod status;
mod terminals;
mod threshold;
mod topology;
mod units;
mod validate;
mod vehicle_stages;
mod workers;
mod yaml;

pub use api::*;
pub use connections::*;
pub use devices::*;
pub use manifest::{MAX_MANIFEST_BYTES, Manifest};
pub use policy::*;
pub use problem::{Mistake, Problem, nearest};
pub use query::*;
pub use sinks::*;
pub use source::*;
pub use stage::*;
pub use status::*;
pub use terminals::*;
pub use threshold::*;
pub use topology::*;
pub use units::{ByteSize, Interval, UnitError};
pub use validate::is_plain_name;
pub use vehicle_stages::*;
pub use workers::*;
pub use yaml::without_nulls;

pub const API_VERSION: &str = "ebbway.dev/v1alpha1";
