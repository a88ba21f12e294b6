//! `ebbway worker`: a topology as a service, on Kafka and Redis. docs/architecture.md has its design.

mod archive;
mod board;
mod control;
mod history;
mod journal;
mod limits;
mod live;
mod merge;
mod metrics;
mod rekey;
mod sinks;
mod source;
mod stint;
mod supervisor;
mod task;
mod uplinks;
mod webhook;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use ebbway_archive::Archive;
use ebbway_fleet::{Library, Registry};
use ebbway_kafka::{Fetcher, Place};
use ebbway_local::{
    TopologyFile,
    managed::REPORT_PATH,
    support::{plan_for_workers, problems_for_workers},
};
use ebbway_redis::Redis;
use ebbway_tables::{Customs, Plan};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use self::{
    board::Board,
    control::Control,
    limits::Limits,
    metrics::Metrics,
    sinks::Routes,
    source::Source,
    supervisor::{Readiness, Supervisor},
    webhook::Webhook,
};
use crate::{
    fences,
    service::{
        self, Deployment, SecretFolder,
        failure::{is_lasting, persist},
        http, stop_on_signal,
        store::Store,
        telemetry::Telemetry,
    },
};

const REPORT_PERIOD: Duration = Duration::from_secs(1);
const CHECK_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, and its SdoPolicy if it has one
    file: PathBuf,
    #[command(flatten)]
    fences: fences::Sources,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9464")]
    listen: SocketAddr,
    /// Goes on from the earliest record left, where Kafka has deleted some before they were read
    #[arg(long)]
    skip_expired: bool,
    /// Creates the sources' topics if they do not exist, and does not wait for them
    #[arg(long)]
    create_topics: bool,
    /// The partitions to work on
    #[arg(long, default_value = "all")]
    role: Role,
    /// A JSON file with `expiry`, `maxObjects` and `maxMemory`, in place of the policy's; read anew each second
    #[arg(long, value_name = "PATH")]
    limits: Option<PathBuf>,
    /// Only finds out whether the servers, secrets and stored state fit the topology, and takes no partition
    #[arg(long)]
    trial: bool,
    #[command(flatten)]
    secrets: SecretFolder,
}

impl Arguments {
    async fn attempt<T, Step: Future<Output = Result<T>>>(
        &self,
        mut step: impl FnMut() -> Step,
    ) -> Result<T> {
        if self.trial { step().await } else { persist(step).await }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Role {
    All,
    /// Those of the sources, and the sinks that have work of their own
    Sources,
    /// Those of the stages that need another key
    Stages,
}

/// What all the tasks of a worker share.
struct Worker {
    deployment: Deployment,
    redis: Redis,
    store: Store,
    fetcher: Fetcher,
    control: Control,
    plan: Plan,
    sources: Vec<Source>,
    board: Board,
    routes: Routes,
    metrics: Arc<Metrics>,
    limits: Limits,
    role: Role,
    skips_expired: bool,
}

pub fn work(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let mut deployment = Deployment::load(&arguments.file, &arguments.secrets, customs)?;
    require_runnable(&deployment.file)?;
    arguments.fences.add_config_maps(&mut deployment.file.manifest)?;
    let registry = fences::registry(
        &deployment.file,
        &arguments.fences.paths,
        ebbway_embedded::EmbeddedStore::scratch()?.into(),
    )?;
    let mut webhooks = Webhook::all(&deployment, &arguments.secrets)?;
    webhooks.retain(|_| arguments.role != Role::Stages);
    let archive = deployment.file.manifest.topology.archive().filter(|_| arguments.role != Role::Stages);
    let archive = archive.map(|(_, spec)| Archive::open(spec, &arguments.secrets)).transpose()?;
    let telemetry = Telemetry::start("ebbway-worker", &deployment.file.manifest.name)?;
    let result = service::run(async {
        let (stop, readiness) = (stop_on_signal()?, Arc::new(Readiness::default()));
        let metrics = Arc::new(Metrics::new(&telemetry.meter()));
        let starting = Worker::start(arguments, deployment, registry, metrics.clone());
        if arguments.trial {
            let trial = async {
                let worker = starting.await?;
                if worker.deployment.file.manifest.topology.history().is_some() {
                    worker.deployment.postgres()?.client().await.map(drop)?;
                }
                if let Some(archive) = &archive {
                    archive.spans("trial", "trial").last(None).await?;
                }
                task::examine_state(&worker).await
            };
            return stop.run_until_cancelled(trial).await.context("the trial was stopped")?;
        }
        let report = async move || {
            ([(CONTENT_TYPE, "application/json")], serde_json::json!(metrics.report()).to_string())
        };
        let (more, shown) = (Router::new().route(REPORT_PATH, get(report)), readiness.clone());
        http::serve(arguments.listen, move || shown.is_ready(), telemetry.registry.clone(), more).await?;
        match stop.run_until_cancelled(starting).await {
            Some(worker) => Arc::new(worker?).serve(webhooks, archive, readiness, &stop).await,
            None => Ok(()),
        }
    });
    telemetry.stop();
    result
}

fn require_runnable(file: &TopologyFile) -> Result<()> {
    let topology = &file.manifest.topology;
    let problems = problems_for_workers(topology, &file.outline);
    ensure!(problems.is_empty(), file.refuse(problems));
    plan_for_workers(topology, &file.customs, |_| 1).map(drop).map_err(|problem| file.refuse([problem]))
}

impl Worker {
    /// Unless on trial, it waits for servers and topics that are not there yet.
    async fn start(
        arguments: &Arguments,
        deployment: Deployment,
        registry: Registry,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let limits = Limits::new(&deployment.file.manifest.policy, arguments.limits.clone())?;
        let redis = arguments
            .attempt(|| async { Ok(Redis::connect(deployment.redis()?, &arguments.secrets).await?) })
            .await?;
        arguments.attempt(|| async { Ok(redis.check().await?) }).await?;
        let store = arguments.attempt(|| Store::open(&deployment, &redis)).await?;
        let (plan, sources) = arguments.attempt(|| Source::all(&deployment, arguments.create_topics)).await?;
        arguments.attempt(|| merge::prepare(&deployment, &plan)).await?;
        let routes = arguments.attempt(|| Routes::prepare(&deployment)).await?;
        let log = arguments.attempt(|| deployment.control_log()).await?;
        Ok(Self {
            board: Board::new(&deployment.prefix),
            fetcher: Fetcher::start(&deployment.settings, &deployment.prefix)?,
            control: Control::new(
                log,
                registry,
                Library::new(store.shards(), &format!("{}:fences", deployment.prefix)),
            ),
            plan,
            deployment,
            redis,
            store,
            sources,
            routes,
            metrics,
            limits,
            role: arguments.role,
            skips_expired: arguments.skip_expired,
        })
    }

    fn source_of(&self, place: &Place) -> Result<&Source> {
        self.sources.iter().find(|source| source.topic == place.topic).context("no source reads this topic")
    }

    /// Runs until a signal or a lasting failure, and in both cases hands its partitions over in order.
    async fn serve(
        self: Arc<Self>,
        webhooks: Vec<Webhook>,
        archive: Option<Archive>,
        readiness: Arc<Readiness>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let watch = async {
            let watching = async {
                tokio::try_join!(
                    self.control.follow(&self.deployment, &self.fetcher),
                    self.keep_checking(),
                    self.keep_reporting(),
                    self.board.keep_up(&self.redis),
                    self.limits.follow()
                )
            };
            let result = stop.run_until_cancelled(watching).await;
            stop.cancel();
            result.transpose().map(drop)
        };
        let partitions = async {
            if stop.run_until_cancelled(self.control.caught_up()).await.is_none() {
                return Ok(());
            }
            let of_sources = async {
                if self.role == Role::Stages {
                    return Ok(());
                }
                let (Deployment { settings, prefix, .. }, worker) = (&self.deployment, self.clone());
                let topics = self.sources.iter().map(|source| source.topic.clone()).collect();
                let sources = Supervisor::join(settings, prefix, topics, readiness.clone(), stop)?;
                sources.run(move |shift| task::run(worker.clone(), shift)).await
            };
            let (of_sources, of_stages) =
                tokio::join!(of_sources, merge::serve(self.clone(), readiness.clone(), stop));
            of_sources.and(of_stages)
        };
        let webhooks = join_all(webhooks.into_iter().map(|webhook| webhook.serve(self.clone(), stop)));
        let history = async {
            if self.role == Role::Stages { Ok(()) } else { history::serve(self.clone(), stop).await }
        };
        let (watched, processed, delivered, stored, archived) =
            tokio::join!(watch, partitions, webhooks, history, archive::serve(self.clone(), archive, stop));
        [watched, processed, stored, archived].into_iter().chain(delivered).collect()
    }

    /// For the API. While Redis is down, so are the partitions, and they say why.
    async fn keep_reporting(&self) -> Result<()> {
        let (prefix, name) = (
            &self.deployment.prefix,
            getrandom::u64().ok().context("there are no random numbers")?.to_string(),
        );
        // Reading drops the reports of workers that have gone.
        _ = self.redis.reports(prefix).await;
        while self.deployment.file.manifest.topology.api.is_some() {
            _ = self
                .redis
                .post_report(prefix, &name, &serde_json::json!(self.metrics.report()).to_string())
                .await;
            tokio::time::sleep(REPORT_PERIOD).await;
        }
        Ok(())
    }

    /// Settings can be changed under a running worker too.
    async fn keep_checking(&self) -> Result<()> {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            let mut results = vec![self.redis.check().await.map_err(Into::into)];
            for source in &self.sources {
                results.push(source.check_partitions(&self.deployment).await);
            }
            results
                .into_iter()
                .filter(|result| result.as_ref().is_err_and(is_lasting))
                .collect::<Result<()>>()?;
        }
    }
}
