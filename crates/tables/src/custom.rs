//! Stages that users write themselves.

use ebbway_crds::{Custom, Problem};
use ebbway_engine::{
    RowStage,
    flow::{Flow, Scope},
};
use serde::de::DeserializeOwned;

/// A topology asks for it as `custom: {kind: KIND, settings: …}`, and it is deserialised from those settings.
pub trait CustomStage: RowStage + DeserializeOwned {
    /// The columns that it reads, in the order in which [`Record::get`](ebbway_engine::Record::get) counts them.
    fn columns(&self) -> Vec<String>;
}

pub(crate) struct Built {
    pub columns: Vec<String>,
    pub add: Add,
}

/// Adds the stage to a flow under a name, and returns its node.
type Add = Box<dyn FnOnce(&mut Flow, &str) -> usize>;

type Build = fn(serde_json::Value) -> Result<Built, serde_path_to_error::Error<serde_json::Error>>;

/// The custom stages that a binary offers.
#[derive(Clone, Default)]
pub struct Customs(Vec<(&'static str, Build)>);

impl Customs {
    pub fn with<S: CustomStage>(mut self) -> Self {
        self.0.push((S::KIND, |settings| {
            let stage: S = serde_path_to_error::deserialize(settings)?;
            Ok(Built {
                columns: stage.columns(),
                add: Box::new(|flow, name| flow.add(name, "", Scope::Key, stage)),
            })
        }));
        self
    }

    pub(crate) fn build(&self, Custom { kind, settings }: &Custom, path: &str) -> Result<Built, Problem> {
        let Some((_, build)) = self.0.iter().find(|(known, _)| known == kind) else {
            let problem = Problem::new(
                format!("{path}.kind"),
                format!("this binary has no stage of the kind `{kind}`"),
            );
            return Err(problem.suggest(kind, self.0.iter().map(|(known, _)| *known)));
        };
        build(settings.clone().unwrap_or_else(|| serde_json::json!({}))).map_err(|error| {
            Problem::new(
                format!("{path}.settings.{}", error.path()).trim_end_matches('.'),
                error.inner().to_string(),
            )
        })
    }
}
