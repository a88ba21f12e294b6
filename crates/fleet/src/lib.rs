//! The stages for vehicles, and the fences that they share.

mod alarms;
mod catalogue;
mod editor;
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
pub use editor::{Edit, Editor};
pub use journey::Journey;
pub use library::{Library, Summary};
pub use pipeline::add_stages;
pub use registry::Registry;
