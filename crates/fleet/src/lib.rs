//! The stages for vehicles, and the fences that they share.

mod catalogue;
mod geofence;
mod library;
mod overspeed;
mod pipeline;
mod registry;

pub use catalogue::Catalogue;
pub use pipeline::add_stages;
pub use registry::{Edit, Registry};
