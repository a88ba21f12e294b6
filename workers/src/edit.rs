//! `ebbway fence` and `ebbway vehicle`: changes to a running topology.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ebbway_fleet::Edit;
use ebbway_kafka::Fetcher;
use ebbway_local::text;
use ebbway_records::canonical_key;
use ebbway_sdo::Key;
use ebbway_tables::Customs;

use crate::{
    fences,
    keys::vehicle_key,
    service::{self, Deployment, SecretFolder, book::Book},
};

#[derive(clap::Args)]
pub struct Target {
    /// The topology's YAML file
    file: PathBuf,
    #[command(flatten)]
    secrets: SecretFolder,
}

/// For edits that are checked against the fences there are.
#[derive(clap::Args)]
pub struct CheckedTarget {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sources: fences::Sources,
}

#[derive(clap::Args)]
pub struct Assignment {
    #[command(flatten)]
    target: CheckedTarget,
    /// The name of a fence that was set with a list of `vehicles`, even an empty one
    fence: String,
    /// The vehicles' keys
    #[arg(required = true)]
    vehicles: Vec<String>,
}

#[derive(clap::Subcommand)]
pub enum FenceCommand {
    /// Adds the fences of GeoJSON files or folders, each in place of any with its name
    Set {
        #[command(flatten)]
        target: Target,
        /// GeoJSON files, or folders of them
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
        target: CheckedTarget,
        /// Their names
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
        /// The vehicles' keys
        #[arg(required = true)]
        vehicles: Vec<String>,
    },
}

fn fence_name(text: &str) -> Key {
    canonical_key(text).as_ref().into()
}

fn vehicle_keys(deployment: &Deployment, texts: &[String]) -> Vec<Key> {
    texts.iter().map(|text| vehicle_key(&deployment.file.manifest.topology, text).into()).collect()
}

pub fn fence(command: &FenceCommand, customs: &Customs) -> Result<()> {
    match command {
        FenceCommand::Set { target, paths } => {
            let mut edits = Book::of_files(paths)?.into_edits().peekable();
            ensure!(edits.peek().is_some(), "the files have no fences");
            target.submit(customs, async |deployment| deployment.submit(edits).await.map(|(count, _)| count))
        }
        FenceCommand::Assign(Assignment { target, fence, vehicles }) => {
            target.submit(customs, |deployment| {
                vec![Edit::Assign { name: fence_name(fence), vehicles: vehicle_keys(deployment, vehicles) }]
            })
        }
        FenceCommand::Unassign(Assignment { target, fence, vehicles }) => {
            target.submit(customs, |deployment| {
                vec![Edit::Unassign { name: fence_name(fence), vehicles: vehicle_keys(deployment, vehicles) }]
            })
        }
        FenceCommand::Remove { target, fences } => target.submit(customs, |_| {
            fences
                .iter()
                .map(|name| Edit::SetFence { name: fence_name(name), features: Vec::new() })
                .collect()
        }),
    }
}

pub fn vehicle(
    VehicleCommand::Remove { target, vehicles }: &VehicleCommand,
    customs: &Customs,
) -> Result<()> {
    target.submit(customs, async |deployment| {
        let keys = vehicle_keys(deployment, vehicles);
        let (count, _) =
            deployment.submit(keys.iter().cloned().map(|key| Ok(Edit::RemoveVehicle { key }))).await?;
        if deployment.file.manifest.topology.history().is_some() {
            let history = deployment.history().await?;
            for key in keys {
                history.remove(&key, &deployment.file.outline.not_of_vehicles).await?;
            }
        }
        Ok(count)
    })
}

impl CheckedTarget {
    /// Sends none of the edits if one would do nothing, as with a slip in a fence's name.
    fn submit(&self, customs: &Customs, edits: impl FnOnce(&Deployment) -> Vec<Edit>) -> Result<()> {
        self.target.submit(customs, async |deployment| {
            self.sources.add_config_maps(&mut deployment.file.manifest)?;
            let (book, log) =
                (Book::open(&deployment.file, &self.sources.paths)?, deployment.control_log().await?);
            let fetcher = Fetcher::start(&deployment.settings, &deployment.prefix)?;
            fetcher.read(&log, deployment.cluster.offsets(&log).await?, |record| book.follow(record)).await?;
            let edits = edits(deployment);
            edits.iter().try_for_each(|edit| book.check(edit))?;
            Ok(deployment.submit(edits.into_iter().map(Ok)).await?.0)
        })
    }
}

impl Target {
    /// `send` returns the number of its edits.
    fn submit(
        &self,
        customs: &Customs,
        send: impl AsyncFnOnce(&mut Deployment) -> Result<u64>,
    ) -> Result<()> {
        service::start_logging();
        service::run(async {
            let mut deployment = Deployment::load(&self.file, &self.secrets, customs)?;
            let count = send(&mut deployment).await?;
            text::tell(format_args!(
                "recorded {} in {}",
                text::count(count, "change"),
                deployment.name("control")
            ));
            Ok(())
        })
    }
}
