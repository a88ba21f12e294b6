//! The stages that read rows: `query`, `threshold` and a user's own. A [`Plan`] spreads them over segments.

mod custom;
mod forward;
mod plan;
mod query;
mod threshold;

pub use custom::{CustomStage, Customs};
pub use ebbway_sql::Knowledge;
pub use plan::{Plan, SourceFacts, Surroundings};
