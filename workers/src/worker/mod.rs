//! `ebbway worker`: a topology as a service, on Kafka and Redis. docs/architecture.md has its design.

mod board;
mod control;
mod http;
mod journal;
mod live;
mod merge;
mod metrics;
mod rekey;
mod sinks;
mod source;
mod stint;
mod supervisor;
mod task;
mod telemetry;
mod webhook;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use ebbway_crds::{Problem, RedisConnection};
use ebbway_kafka::Fetcher;
use ebbway_redis::Redis;
use ebbway_tables::{Customs, Plan};
use futures::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::{
    board::Board,
    control::Control,
    metrics::Metrics,
    sinks::Routes,
    source::Source,
    supervisor::{Readiness, Supervisor},
    telemetry::Telemetry,
    webhook::Webhook,
};
use crate::{
    fences,
    service::{
        self, Deployment, SecretFolder,
        failure::{is_lasting, persist},
    },
};

const CHECK_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, and its SdoPolicy if it has one
    file: PathBuf,
    /// A GeoJSON file, or a folder of them; may repeat, and must be the same for all workers
    #[arg(long, value_name = "PATH")]
    fences: Vec<PathBuf>,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9464")]
    listen: SocketAddr,
    /// Goes on from the earliest record left, where Kafka has deleted some before they were read
    #[arg(long)]
    skip_expired: bool,
    #[command(flatten)]
    secrets: SecretFolder,
}

/// What all the tasks of a worker share.
struct Worker {
    deployment: Arc<Deployment>,
    redis: Redis,
    fetcher: Fetcher,
    control: Control,
    plan: Plan,
    sources: Vec<Source>,
    board: Board,
    routes: Routes,
    metrics: Arc<Metrics>,
    skips_expired: bool,
}

pub fn work(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let deployment = Arc::new(Deployment::load(&arguments.file, &arguments.secrets, customs)?);
    let redis = redis_connection(&deployment)?;
    let registry = fences::registry(&deployment.file, &arguments.fences)?;
    let webhooks = Webhook::all(&deployment, &arguments.secrets)?;
    let telemetry = Telemetry::start(&deployment.file.manifest.name)?;
    let result = service::run(async {
        let (stop, readiness) = (stop_on_signal()?, Arc::new(Readiness::default()));
        http::serve(arguments.listen, readiness.clone(), telemetry.registry.clone()).await?;
        let metrics = Arc::new(Metrics::new(&telemetry.meter()));
        let starting = Worker::start(arguments, deployment.clone(), &redis, registry, metrics);
        match stop.run_until_cancelled(starting).await {
            Some(worker) => Arc::new(worker?).serve(webhooks, readiness, &stop).await,
            None => Ok(()),
        }
    });
    telemetry.stop();
    result
}

/// Also refuses what else a topology may have and a worker cannot run.
fn redis_connection(deployment: &Deployment) -> Result<RedisConnection> {
    let (file, topology) = (&deployment.file, &deployment.file.manifest.topology);
    let redis = topology.connections.as_ref().and_then(|connections| connections.redis.clone());
    let mut problems = file.unsupported();
    problems.extend(Source::problems(file));
    problems.extend(redis.is_none().then(|| {
        Problem::new("spec.connections", "there is no connection to Redis")
            .help("add `redis: {url: \"redis://host:6379\"}`")
    }));
    ensure!(problems.is_empty(), file.refuse(problems));
    redis.context("there is no connection to Redis")
}

fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

impl Worker {
    /// Waits for servers and topics that are not there yet.
    async fn start(
        arguments: &Arguments,
        deployment: Arc<Deployment>,
        redis: &RedisConnection,
        registry: ebbway_fleet::Registry,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        let redis = persist(|| async { Ok(Redis::connect(redis, &arguments.secrets).await?) }).await?;
        persist(|| async { Ok(redis.check().await?) }).await?;
        let (plan, sources) = persist(|| Source::all(&deployment)).await?;
        persist(|| merge::prepare(&deployment, &plan)).await?;
        let routes = persist(|| Routes::prepare(&deployment)).await?;
        let control = Control::new(persist(|| deployment.control_log()).await?, registry);
        let fetcher = Fetcher::start(&deployment.settings, &deployment.prefix)?;
        Ok(Self {
            board: Board::new(&deployment.prefix),
            plan,
            deployment,
            redis,
            fetcher,
            control,
            sources,
            routes,
            metrics,
            skips_expired: arguments.skip_expired,
        })
    }

    /// Runs until a signal or a lasting failure, and in both cases hands its partitions over in order.
    async fn serve(
        self: Arc<Self>,
        webhooks: Vec<Webhook>,
        readiness: Arc<Readiness>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let watch = async {
            let watching = async {
                tokio::try_join!(
                    self.control.follow(&self.deployment, &self.fetcher),
                    self.keep_checking(),
                    self.board.keep_up(&self.redis)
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
            let (Deployment { settings, prefix, .. }, worker) = (&*self.deployment, self.clone());
            let topics = self.sources.iter().map(|source| source.topic.clone()).collect();
            let sources = Supervisor::join(settings, prefix, topics, readiness.clone(), stop)?;
            let of_sources = sources.run(move |shift| task::run(worker.clone(), shift));
            let (of_sources, of_stages) =
                tokio::join!(of_sources, merge::serve(self.clone(), readiness, stop));
            of_sources.and(of_stages)
        };
        let webhooks = join_all(webhooks.into_iter().map(|webhook| webhook.serve(self.clone(), stop)));
        let (watched, processed, delivered) = tokio::join!(watch, partitions, webhooks);
        [watched, processed].into_iter().chain(delivered).collect()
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
