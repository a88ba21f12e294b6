//! The stages for vehicles, and the fences that they share.

mod alarms;
mod catalogue;
mod fatigue;
mod geofence;
mod harsh;
mod journey;
mod library;
mod overspeed;
mod pipeline;
mod registry;
mod route;
mod trips;

pub use catalogue::Catalogue;
pub use journey::Journey;
pub use pipeline::add_stages;
pub use registry::{Edit, Registry};
