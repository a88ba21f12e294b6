//! The stages for vehicles, and the fences that they share.

mod catalogue;
mod geofence;
mod library;
mod overspeed;
mod pipeline;

pub use catalogue::{Catalogue, CatalogueBuilder};
pub use pipeline::pipeline;
