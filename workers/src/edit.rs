//! `ebbway fence` and `ebbway vehicle`: changes to a running topology.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, bail, ensure};
use ebbway_crds::nearest;
use ebbway_fleet::Edit;
use ebbway_geo::geojson::Feature;
use ebbway_kafka::Fetcher;
use ebbway_local::text;
use ebbway_records::canonical_key;
use ebbway_sdo::Key;
use ebbway_tables::Customs;
use tracing_subscriber::prelude::*;

use crate::{
    fences,
    service::{self, Deployment, SecretFolder, command::Command},
};

#[derive(clap::Args)]
pub struct Target {
    /// The topology's YAML file
    file: PathBuf,
    #[command(flatten)]
    secrets: SecretFolder,
}

#[derive(clap::Args)]
pub struct Assignment {
    #[command(flatten)]
    target: Target,
    /// The name of a fence that was set with a list of `vehicles`, even an empty one
    fence: String,
    #[arg(required = true)]
    vehicles: Vec<String>,
}

#[derive(clap::Subcommand)]
pub enum FenceCommand {
    /// Adds the fences of GeoJSON files or folders, each in place of any with its name
    Set {
        #[command(flatten)]
        target: Target,
        #[arg(required = true)]
        paths: Vec<PathBuf>,
    },
    /// Makes a fence apply to more vehicles
    Assign(Assignment),
    /// Takes a fence from some vehicles, and closes their visits
    Unassign(Assignment),
    /// Removes fences, and closes their visits
    Remove {
        #[command(flatten)]
        target: Target,
        #[arg(required = true)]
        fences: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
pub enum VehicleCommand {
    /// Removes vehicles with all their state and their own fences
    Remove {
        #[command(flatten)]
        target: Target,
        #[arg(required = true)]
        vehicles: Vec<String>,
    },
}

fn key(text: &str) -> Key {
    canonical_key(text).as_ref().into()
}

fn keys(texts: &[String]) -> Vec<Key> {
    texts.iter().map(|text| key(text)).collect()
}

pub fn fence(command: &FenceCommand, customs: &Customs) -> Result<()> {
    let (target, edits) = match command {
        FenceCommand::Set { target, paths } => {
            let mut named = BTreeMap::<Key, Vec<Feature>>::new();
            fences::read_files(paths, |mut feature| {
                feature.fence.name = key(&feature.fence.name);
                named.entry(feature.fence.name.clone()).or_default().push(feature);
                Ok(())
            })?;
            ensure!(!named.is_empty(), "the files have no fences");
            (target, named.into_iter().map(|(name, features)| Edit::SetFence { name, features }).collect())
        }
        FenceCommand::Assign(Assignment { target, fence, vehicles }) => {
            (target, vec![Edit::Assign { name: key(fence), vehicles: keys(vehicles) }])
        }
        FenceCommand::Unassign(Assignment { target, fence, vehicles }) => {
            (target, vec![Edit::Unassign { name: key(fence), vehicles: keys(vehicles) }])
        }
        FenceCommand::Remove { target, fences } => (
            target,
            keys(fences).into_iter().map(|name| Edit::SetFence { name, features: Vec::new() }).collect(),
        ),
    };
    target.submit(edits, customs)
}

pub fn vehicle(
    VehicleCommand::Remove { target, vehicles }: &VehicleCommand,
    customs: &Customs,
) -> Result<()> {
    target.submit(keys(vehicles).into_iter().map(|key| Edit::RemoveVehicle { key }).collect(), customs)
}

impl Target {
    /// Returns once the edits are durable. Workers apply them a moment later.
    fn submit(&self, edits: Vec<Edit>, customs: &Customs) -> Result<()> {
        tracing_subscriber::registry().with(service::log_to_standard_error()).init();
        service::run(async {
            let deployment = Deployment::load(&self.file, &self.secrets, customs)?;
            check_names(&deployment, &edits).await?;
            let (log, mut publisher, count) =
                (deployment.control_log().await?, deployment.cluster.publisher(), edits.len());
            for edit in edits {
                Command::Edit(edit).send(&mut publisher, &log).await?;
            }
            publisher.flush().await?;
            text::tell(format_args!("recorded {} in {}", text::count(count as u64, "change"), log.topic));
            Ok(())
        })
    }
}

/// What can be done with a fence.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    SomeByTheSpec,
    Assignable,
}

/// Refuses an edit that would do nothing, such as one with a slip in a fence's name.
async fn check_names(deployment: &Deployment, edits: &[Edit]) -> Result<()> {
    let mut known = None;
    for edit in edits {
        let name = match edit {
            Edit::SetFence { name, features } if features.is_empty() => name,
            Edit::Assign { name, .. } | Edit::Unassign { name, .. } => name,
            _ => continue,
        };
        let known = match &known {
            Some(known) => known,
            None => known.insert(known_fences(deployment).await?),
        };
        match (known.get(name), edit) {
            (None, _) => {
                let near = nearest(name, known.keys().map(Key::as_str))
                    .map(|near| format!("; did you mean `{near}`?"));
                bail!("there is no fence `{name}`{}", near.unwrap_or_default());
            }
            (Some(Scope::All), Edit::Assign { .. } | Edit::Unassign { .. }) => {
                bail!("fence `{name}` applies to all vehicles: set it with a list of `vehicles` first")
            }
            (Some(Scope::SomeByTheSpec), Edit::Assign { .. }) => {
                bail!(
                    "fence `{name}` is the topology's own: add the vehicles there, or replace it with `ebbway fence set`"
                )
            }
            _ => {}
        }
    }
    Ok(())
}

async fn known_fences(deployment: &Deployment) -> Result<BTreeMap<Key, Scope>> {
    let mut known = BTreeMap::new();
    fences::read(&deployment.file, &[], |feature| {
        known.insert(
            key(&feature.fence.name),
            if feature.vehicles.is_some() { Scope::SomeByTheSpec } else { Scope::All },
        );
        Ok(())
    })?;
    let (log, fetcher) =
        (deployment.control_log().await?, Fetcher::start(&deployment.settings, &deployment.prefix)?);
    let offsets = deployment.cluster.offsets(&log).await?;
    fetcher
        .read(&log, offsets, |record| {
            if let Some(Command::Edit(Edit::SetFence { name, features })) =
                Command::decode(record.bytes, record.offset)?
            {
                match features.iter().map(|feature| feature.vehicles.is_some()).max() {
                    None => known.remove(&name),
                    Some(has_a_list) => {
                        known.insert(name, if has_a_list { Scope::Assignable } else { Scope::All })
                    }
                };
            }
            anyhow::Ok(())
        })
        .await?;
    Ok(known)
}
