use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Interval, Problem};

pub const MAX_SQL_BYTES: usize = 65_536;
/// The most windows that one row may be in, and the longest row window.
pub const MAX_OVERLAP: u32 = 1_000_000;
const SHORTEST_SLIDE: Interval = Interval(std::time::Duration::from_millis(1));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// A SELECT whose tables are sources or other stages.
    #[schemars(length(max = MAX_SQL_BYTES))]
    pub sql: String,
    /// The rows that each evaluation sees. Without it, each row alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// Ends the query after this many evaluations; with `perKey`, of each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub repeat: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.size) != has(self.rows)", "message": "set either size or rows"},
    {"rule": "has(self.rows) || !(has(self.everyRows) || has(self.perKey))", "message": "everyRows and perKey go with rows"},
    {"rule": "!(has(self.everyRows) && has(self.slide))", "message": "set everyRows or slide, not both"},
    {"rule": "has(self.size) || !has(self.wait)", "message": "wait goes with size"}
]))]
pub struct Window {
    /// The length of a time window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Interval>,
    /// The time between evaluations. For a time window it defaults to `size`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slide: Option<Interval>,
    /// How long a time window stays open past its end, for rows that come out of order. For a source, 5s by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Interval>,
    /// The length of a row window.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_OVERLAP))]
    pub rows: Option<u32>,
    /// The rows between evaluations of a row window; 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub every_rows: Option<u32>,
    /// Keeps a row window for each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_key: Option<bool>,
}

impl Query {
    /// Those of its SQL are found when the topology is planned.
    pub(crate) fn problem(&self, path: &str) -> Option<Problem> {
        let at = |field: &str, message: &str| Some(Problem::new(format!("{path}.{field}"), message));
        match self {
            Self { sql, .. } if sql.len() > MAX_SQL_BYTES => at("sql", "is longer than 64 KiB"),
            Self { repeat: Some(0), .. } => at("repeat", "must be at least 1"),
            _ => self.window.as_ref()?.problem(&format!("{path}.window")),
        }
    }
}

impl Window {
    fn problem(&self, path: &str) -> Option<Problem> {
        let at = |field: &str, message: &str| Some(Problem::new(format!("{path}{field}"), message));
        match *self {
            Self { size, rows, .. } if size.is_some() == rows.is_some() => {
                at("", "needs either `size` or `rows`")
            }
            Self { rows: Some(0), .. } | Self { every_rows: Some(0), .. } => at("", "needs at least 1 row"),
            Self { rows: Some(rows), .. } if rows > MAX_OVERLAP => {
                at(".rows", &format!("the limit is {MAX_OVERLAP}"))
            }
            Self { rows: None, every_rows: Some(_), .. } => {
                at(".everyRows", "goes with `rows`; a time window moves by `slide`")
            }
            Self { rows: None, per_key: Some(_), .. } => {
                at(".perKey", "goes with `rows`; in a time window, GROUP BY the key")
            }
            Self { size: None, wait: Some(_), .. } => {
                at(".wait", "goes with `size`; a row window waits for nothing")
            }
            Self { every_rows: Some(_), slide: Some(_), .. } => {
                at(".slide", "set `everyRows` or `slide`, not both")
            }
            Self { size: Some(size), .. } if size < SHORTEST_SLIDE => at(".size", "must be at least 1ms"),
            Self { slide: Some(slide), .. } if slide < SHORTEST_SLIDE => at(".slide", "must be at least 1ms"),
            Self { size: Some(size), slide: Some(slide), .. } if size.0 > slide.0 * MAX_OVERLAP => {
                let windows = size.0.as_micros() / slide.0.as_micros();
                let message = format!(
                    "{size} sliding by {slide} puts each row in {windows} windows, and the limit is {MAX_OVERLAP}"
                );
                Some(at(".slide", &message)?.help("take a longer slide"))
            }
            _ => None,
        }
    }
}
