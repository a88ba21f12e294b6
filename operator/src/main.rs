//! `ebbway-operator`: the reconciler and the autotuner. docs/architecture.md has their design.

mod autotuner;
mod cluster;
mod condition;
mod names;
mod reconciler;
mod resource;
mod settings;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use axum::{Router, routing::get};
use clap::Parser;
use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::{Level, info};
use tracing_subscriber::{filter::Targets, prelude::*};

use self::{cluster::Cluster, settings::Settings};

const LEASE_SECONDS: u64 = 15;
/// The lease is renewed this long before it would end.
const RENEWAL_SECONDS: u64 = 10;

/// Runs StreamTopologies on Kubernetes, and tunes their expiry windows.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The JSON file with the workers' image and defaults, which the chart writes
    settings: PathBuf,
    /// The Lease, in the operator's own namespace, whose holder does the work
    #[arg(long, default_value = "ebbway-operator")]
    lease: String,
    /// Where to serve /healthz
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9465")]
    listen: SocketAddr,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry()
        .with(log.with_filter(Targets::new().with_target("ebbway", Level::INFO)))
        .init();
    ebbway_local::exit_code(operate(Arguments::parse()).await.map(|()| ExitCode::SUCCESS))
}

async fn operate(arguments: Arguments) -> Result<()> {
    let settings = Settings::read(&arguments.settings)?;
    let client = Client::try_default().await.context("cannot find the Kubernetes API")?;
    // A container that is started again must not take the lease of the one before for its own.
    let identity = format!("{}_{}", std::env::var("HOSTNAME").unwrap_or_default(), uuid::Uuid::new_v4());
    let lease = LeaseManagerBuilder::new(client.clone(), &arguments.lease)
        .with_namespace(client.default_namespace())
        .with_identity(identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(RENEWAL_SECONDS)
        .build()
        .await
        .context("cannot use the lease")?;
    let listener = TcpListener::bind(arguments.listen)
        .await
        .with_context(|| format!("cannot listen on {}", arguments.listen))?;
    tokio::spawn(axum::serve(listener, Router::new().route("/healthz", get("alive\n"))).into_future());
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = lead(&lease, client, settings) => return result,
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    lease.release().await.context("cannot give up the lease")
}

/// Any step of the work can be repeated, so one that is in doubt of its lease simply ends.
async fn lead(lease: &LeaseManager, client: Client, settings: Settings) -> Result<()> {
    info!("waiting for the lease");
    while !lease.changed().await.context("cannot take the lease")? {}
    info!("leading");
    let (cluster, changes) = Cluster::watch(client, settings);
    tokio::select! {
        lost = lease.changed() => lost.context("cannot renew the lease").and_then(|_| bail!("another operator has the lease")),
        () = reconciler::run(cluster.clone(), changes) => bail!("the watches have ended"),
        result = autotuner::run(&cluster) => result,
    }
}
