//! `ebbway fence` and `ebbway vehicle`: changes to a running topology.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use ebbway_fleet::Edit;
use ebbway_geo::geojson::Feature;
use ebbway_kafka::Fetcher;
use ebbway_local::text;
use ebbway_records::canonical_key;
use ebbway_sdo::Key;
use ebbway_tables::Customs;

use crate::{
    fences,
    service::{self, Deployment, SecretFolder, book::Book},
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
    /// Removes vehicles with all their state, their own fences and their history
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
        service::start_logging();
        service::run(async {
            let deployment = Deployment::load(&self.file, &self.secrets, customs)?;
            check_names(&deployment, &edits).await?;
            let (count, keys) =
                (edits.len(), Vec::from_iter(edits.iter().filter_map(Edit::removed_vehicle).cloned()));
            deployment.submit(edits).await?;
            if !keys.is_empty() && deployment.file.manifest.topology.history().is_some() {
                let history = deployment.history().await?;
                for key in keys {
                    history.remove(&key, &deployment.file.outline.not_of_vehicles).await?;
                }
            }
            text::tell(format_args!(
                "recorded {} in {}",
                text::count(count as u64, "change"),
                deployment.name("control")
            ));
            Ok(())
        })
    }
}

async fn check_names(deployment: &Deployment, edits: &[Edit]) -> Result<()> {
    let needs_no_fence = |edit: &Edit| {
        matches!(edit, Edit::SetFence { features, .. } if !features.is_empty())
            || edit.removed_vehicle().is_some()
    };
    if edits.iter().all(needs_no_fence) {
        return Ok(());
    }
    let (book, log) = (Book::open(&deployment.file, &[])?, deployment.control_log().await?);
    let fetcher = Fetcher::start(&deployment.settings, &deployment.prefix)?;
    fetcher.read(&log, deployment.cluster.offsets(&log).await?, |record| book.follow(record)).await?;
    edits.iter().try_for_each(|edit| book.check(edit))
}
