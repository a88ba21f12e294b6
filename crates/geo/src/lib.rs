//! Where fences are, and whether a point is in them.
//!
//! Edges are straight in longitude and latitude, and a border belongs to its fence. Distances are
//! metres on the WGS-84 ellipsoid.

mod corners;
mod datum;
mod edges;
mod fences;
pub mod geojson;
mod outline;
mod packed;
mod path;
mod point;
mod shape;
mod tree;
mod zone;

pub use datum::Map;
pub use fences::{Fence, FenceSet};
pub use outline::{Outline, OutlineError};
pub use point::Point;
pub use shape::Shape;
pub use zone::SafeZone;
