//! The server for JT/T 808 terminals. docs/architecture.md has its design.

mod cluster;
mod counts;
mod downlink;
mod hub;
mod lines;
mod local;
mod network;
mod queue;
mod roster;
mod session;
mod texts;

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::Result;
use ebbway_crds::Problem;
use ebbway_tables::Customs;
use tokio::task::LocalSet;

use self::counts::Counts;
pub use self::{
    downlink::{Answer, Notice, Order},
    local::{Listener, ROSTER_FILE, Warner},
    network::Door,
    roster::Entry,
    texts::Texts,
};
use crate::service::{Deployment, SecretFolder, http, stop_on_signal, telemetry::Telemetry};

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology
    file: PathBuf,
    #[command(flatten)]
    door: Door,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9465")]
    listen: SocketAddr,
    #[command(flatten)]
    secrets: SecretFolder,
}

pub fn serve(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let deployment = Deployment::load(&arguments.file, &arguments.secrets, customs)?;
    let (file, none) = (&deployment.file, Problem::new("spec.sources", "none has `terminals`"));
    let (index, source, _) =
        file.manifest.topology.terminals().ok_or_else(|| {
            file.refuse([none.help("add `terminals: {}` to a source with `format: jt808`")])
        })?;
    let no_topic = Problem::new(
        format!("spec.sources[{index}]"),
        "a gateway needs its topic, as in `kafka: {topic: fleet.positions}`",
    );
    let topic = &source.kafka.as_ref().ok_or_else(|| file.refuse([no_topic]))?.topic;
    let (telemetry, counts) =
        (Telemetry::start("ebbway-gateway", &file.manifest.name)?, Arc::<Counts>::default());
    counts.show(&telemetry.meter());
    let result = on_one_thread(async {
        let (stop, shown) = (stop_on_signal()?, counts.clone());
        http::serve(
            arguments.listen,
            move || shown.is_ready(),
            telemetry.registry.clone(),
            Default::default(),
        )
        .await?;
        cluster::serve(&deployment, topic, &arguments.door, counts, &stop).await
    });
    telemetry.stop();
    result
}

/// A gateway's work is mostly system calls, and sharing it among threads would add more. It grows by replicas.
pub fn on_one_thread<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()?;
    let result = LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    result
}
