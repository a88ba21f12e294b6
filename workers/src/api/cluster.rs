//! `ebbway api`: the API of a topology that workers run. Any number of them can run side by side.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use ebbway_crds::Problem;
use ebbway_fleet::Edit;
use ebbway_kafka::{Fetcher, Outgoing, Place, Record};
use ebbway_local::{managed::Report, support::missing_connections};
use ebbway_redis::Redis;
use ebbway_tables::Customs;
use futures::future::try_join_all;
use tokio::sync::{broadcast, watch};

use super::{Api, DEFAULT_ADDRESS, Desk, Feed, Porch};
use crate::{
    fences,
    gateway::{Answer, Entry, Notice, Order},
    parcels,
    service::{
        self, Deployment, SecretFolder, book::Book, failure::persist, http, stop_on_signal,
        telemetry::Telemetry,
    },
};

const ECHO_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology
    file: PathBuf,
    /// Where to serve the API and the console; off loopback it needs a token
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    api: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9466")]
    listen: SocketAddr,
    #[command(flatten)]
    fences: fences::Sources,
    #[command(flatten)]
    secrets: SecretFolder,
}

struct Servers {
    deployment: Deployment,
    /// The history answers until there is a connection.
    redis: OnceLock<Redis>,
    fetcher: Fetcher,
    /// The first offset of the control log that the book does not have.
    booked: watch::Sender<i64>,
    answers: broadcast::Sender<Answer>,
}

pub fn serve(arguments: &Arguments, customs: &Customs) -> Result<()> {
    let mut deployment = Deployment::load(&arguments.file, &arguments.secrets, customs)?;
    arguments.fences.add_config_maps(&mut deployment.file.manifest)?;
    let (file, topology) = (&deployment.file, &deployment.file.manifest.topology);
    let unasked =
        Problem::new("spec", "has no `api`, so its workers keep nothing for one").help("add `api: {}`");
    let problems = Vec::from_iter(
        topology.api.is_none().then_some(unasked).into_iter().chain(missing_connections(topology)),
    );
    ensure!(problems.is_empty(), file.refuse(problems));
    let (book, telemetry) = (
        Arc::new(Book::open(file, &arguments.fences.paths)?),
        Telemetry::start("ebbway-api", &file.manifest.name)?,
    );
    let result = service::run(async {
        let (stop, porch) = (
            stop_on_signal()?,
            Porch::open(arguments.api, &deployment.file.manifest, &arguments.secrets).await?,
        );
        let (ready, is_ready) = watch::channel(false);
        http::serve(
            arguments.listen,
            move || *is_ready.borrow(),
            telemetry.registry.clone(),
            Default::default(),
        )
        .await?;
        let fetcher = Fetcher::start(&deployment.settings, &deployment.prefix)?;
        let servers = Servers {
            deployment,
            redis: OnceLock::new(),
            fetcher,
            booked: watch::Sender::new(0),
            answers: broadcast::Sender::new(1024),
        };
        stop.run_until_cancelled(Arc::new(servers).serve(porch, book, ready)).await.unwrap_or(Ok(()))
    });
    telemetry.stop();
    result
}

impl Servers {
    async fn serve(self: Arc<Self>, porch: Porch, book: Arc<Book>, ready: watch::Sender<bool>) -> Result<()> {
        let (deployment, feed) = (&self.deployment, Feed::new());
        let (topology, control) =
            (&deployment.file.manifest.topology, persist(|| deployment.control_log()).await?);
        let outbox = deployment.outbox(topology.history().context("the topology has no history")?);
        let (partitions, downlink) = persist(|| async {
            Ok((
                deployment.ensure_topic(&outbox, topology.partitions).await?,
                deployment.downlink_log().await?,
            ))
        })
        .await?;
        let outboxes = (0..partitions).map(|partition| Place { topic: outbox.clone(), partition });
        let places = Vec::from_iter([downlink].into_iter().chain(outboxes));
        let ends = persist(|| async {
            Ok(try_join_all(places.iter().map(|place| deployment.cluster.offsets(place))).await?)
        })
        .await?;
        let take = |place: &Place, record: Record| {
            if place.topic != outbox {
                if let Ok(Notice::Answer(answer)) = serde_json::from_slice(record.bytes) {
                    _ = self.answers.send(answer);
                }
            } else if feed.is_heard() {
                feed.add(&parcels::decode(record)?);
            }
            Ok(())
        };
        let (take, note_a_gap, this) = (&take, &|| feed.note_a_gap(), &self);
        let tails = try_join_all(places.iter().zip(ends).map(|(place, held)| async move {
            this.follow(place, &watch::Sender::new(held.end), |record| take(place, record), note_a_gap).await
        }));
        let connect = async {
            let redis =
                persist(|| async { Ok(Redis::connect(deployment.redis()?, &deployment.secrets).await?) })
                    .await?;
            _ = self.redis.set(redis);
            Ok(())
        };
        let open = async {
            let (history, end) = persist(|| async {
                Ok((deployment.history().await?, deployment.cluster.offsets(&control).await?.end))
            })
            .await?;
            self.booked.subscribe().wait_for(|&booked| booked >= end).await?;
            tracing::info!("serving the console on {}", porch.url()?);
            porch.serve(Api {
                manifest: deployment.file.manifest.clone(),
                spared: deployment.file.outline.not_of_vehicles.clone(),
                history,
                book: book.clone(),
                feed: feed.clone(),
                desk: Box::new(self.clone()),
            });
            ready.send_replace(true);
            Ok(())
        };
        tokio::try_join!(
            self.follow(&control, &self.booked, |record| book.follow(record), || {}),
            tails,
            connect,
            open
        )
        .map(drop)
    }

    /// Reads a log for ever from the offset in `next`, and keeps that up.
    async fn follow(
        &self,
        place: &Place,
        next: &watch::Sender<i64>,
        take: impl Fn(Record) -> Result<()>,
        on_gap: impl Fn(),
    ) -> Result<()> {
        persist(|| async {
            let (held, wanted) = (self.deployment.cluster.offsets(place).await?, *next.borrow());
            if !(held.start..=held.end).contains(&wanted) {
                on_gap();
            }
            let mut subscription = self.fetcher.subscribe(place, wanted.clamp(held.start, held.end));
            loop {
                let chunk = subscription.next().await?;
                chunk.records().try_for_each(&take)?;
                next.send_replace(chunk.next_offset);
            }
        })
        .await
    }

    fn redis(&self) -> Result<&Redis> {
        self.redis.get().context("there is no connection to Redis yet")
    }
}

#[async_trait]
impl Desk for Arc<Servers> {
    async fn edit(&self, edit: Edit) -> Result<()> {
        let ((_, offset), mut booked) =
            (self.deployment.submit([Ok(edit)].into_iter()).await?, self.booked.subscribe());
        // The edit holds, whether or not it has come back by then.
        _ = tokio::time::timeout(ECHO_TIME, booked.wait_for(|&booked| Some(booked) > offset)).await;
        Ok(())
    }

    async fn change_roster(&self, entries: Vec<Entry>) -> Result<()> {
        self.deployment.change_roster(&entries).await
    }

    async fn send(&self, order: Order) -> Result<broadcast::Receiver<Answer>> {
        let (answers, log) = (self.answers.subscribe(), self.deployment.downlink_log().await?);
        self.deployment
            .cluster
            .publisher()
            .append(Outgoing::to(&log, &serde_json::to_vec(&Notice::Order(order))?))
            .await?;
        Ok(answers)
    }

    async fn live(&self, source: &str, key: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.redis()?.shown(&self.deployment.live_name(source, key)).await?)
    }

    async fn reports(&self) -> Result<Vec<Report>> {
        Ok(self
            .redis()?
            .reports(&self.deployment.prefix)
            .await?
            .iter()
            .filter_map(|report| serde_json::from_str(report).ok())
            .collect())
    }
}
