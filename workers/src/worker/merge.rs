//! The work on one partition of a stage's own segment. Its topic has all that it needs, the time included.

use std::{sync::Arc, time::Instant};

use anyhow::{Context, Result, ensure};
use ebbway_crds::Manifest;
use ebbway_kafka::{Chunk, Fetcher};
use ebbway_sdo::versioned;
use ebbway_tables::Plan;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info, info_span};

use super::{
    Role, Worker,
    stint::{self, LETTER_VERSION, START_AFRESH, Stint, TICK, require_held},
    supervisor::{Readiness, Shift, Supervisor},
};
use crate::service::{Deployment, failure::Refusal};

/// Of the position, which is the next offset.
const FORMAT_VERSION: u8 = 1;
const TICKS_PER_LAG: u32 = 10;

/// Each such segment's number and topic.
fn topics<'a>(deployment: &'a Deployment, plan: &'a Plan) -> impl Iterator<Item = (usize, String)> + 'a {
    let segments = plan.segments.iter().enumerate().filter(|(_, (_, flow))| !flow.upstreams.is_empty());
    segments.map(|(index, (segment, _))| (index, deployment.name(&segment.name)))
}

pub async fn prepare(deployment: &Deployment, plan: &Plan) -> Result<()> {
    for (index, topic) in topics(deployment, plan).collect::<Vec<_>>() {
        let wanted = plan.segments[index].0.partitions;
        let found = deployment.ensure_topic(&topic, wanted).await?;
        ensure!(
            found == wanted,
            Refusal(format!(
                "topic {topic} has {found} partitions, not {wanted}; restore `partitions`, or {START_AFRESH}"
            ))
        );
    }
    Ok(())
}

/// They have a group of their own. In one with the sources, a worker could get all the light partitions.
pub async fn serve(worker: Arc<Worker>, readiness: Arc<Readiness>, stop: &CancellationToken) -> Result<()> {
    let (deployment, group) = (&worker.deployment, worker.deployment.name("stages"));
    let names: Vec<_> = topics(deployment, &worker.plan).map(|(_, topic)| topic).collect();
    if names.is_empty() || worker.role == Role::Sources {
        return Ok(());
    }
    let fetcher = Arc::new(Fetcher::start(&deployment.settings, &group).inspect_err(|_| stop.cancel())?);
    let supervisor = Supervisor::join(&deployment.settings, &group, names, readiness, stop)?;
    supervisor.run(move |shift| run(worker.clone(), fetcher.clone(), shift)).await
}

async fn run(worker: Arc<Worker>, fetcher: Arc<Fetcher>, mut shift: Shift) -> Result<()> {
    let worker = &*worker;
    let (segment, _) = topics(&worker.deployment, &worker.plan)
        .find(|(_, topic)| *topic == shift.place.topic)
        .context("no stage reads this topic")?;
    let (Manifest { topology, policy, .. }, claimed_at) = (&worker.deployment.file.manifest, Instant::now());
    let claim = async {
        let (partition, stored) = stint::open(
            worker,
            &fetcher,
            &shift,
            segment,
            Arc::new(worker.plan.pipeline(segment, topology, policy)),
        )
        .await?;
        let offset = stored.map_or(Ok(0), |bytes| versioned::decode(FORMAT_VERSION, &bytes))?;
        require_held(
            offset,
            &worker.deployment.cluster.offsets(&shift.place).await?,
            &shift.place,
            START_AFRESH,
        )?;
        info!("taken over at offset {offset} in {} ms", claimed_at.elapsed().as_millis());
        anyhow::Ok((partition, offset))
    };
    let Some(claimed) = shift
        .stop
        .run_until_cancelled(claim.instrument(info_span!("takeover", partition = %shift.place)))
        .await
    else {
        return Ok(());
    };
    let (partition, offset) = claimed?;
    shift.begin();
    Merge { stint: Stint::new(worker, &shift, segment, partition, claimed_at), offset }.work(&fetcher).await
}

struct Merge<'a> {
    stint: Stint<'a>,
    offset: i64,
}

impl Merge<'_> {
    async fn work(mut self, fetcher: &Fetcher) -> Result<()> {
        let Stint { worker, shift, .. } = self.stint;
        let (mut letters, mut ticks, mut count) =
            (fetcher.subscribe(&shift.place, self.offset), tokio::time::interval(TICK), 0);
        if self.stint.partition.needs_reconfiguring() {
            self.stint.reconfigure(&self.position()?, self.offset).await?;
        }
        loop {
            tokio::select! {
                biased;
                () = shift.stop.cancelled() => return self.stint.checkpoint(&self.position()?, self.offset).await,
                _ = ticks.tick() => {
                    self.stint.emit().await?;
                    if count % TICKS_PER_LAG == 0 && let Ok(held) = worker.deployment.cluster.offsets(&shift.place).await {
                        self.stint.record_levels(held.end - self.offset);
                    }
                    count += 1;
                    ticks.reset();
                }
                chunk = letters.next() => self.on_letters(chunk?).await?,
            }
            if self.stint.needs_checkpoint() {
                self.stint.checkpoint(&self.position()?, self.offset).await?;
            }
        }
    }

    fn position(&self) -> Result<Vec<u8>> {
        Ok(versioned::encode(FORMAT_VERSION, &self.offset)?)
    }

    async fn on_letters(&mut self, chunk: Chunk) -> Result<()> {
        let stint = &mut self.stint;
        for record in chunk.records() {
            let letter = versioned::decode(LETTER_VERSION, record.bytes)
                .with_context(|| format!("cannot read offset {}", record.offset))?;
            if !stint.partition.receive(letter) {
                stint.recorder.count_ignored_parcel();
            }
        }
        while stint.partition.read_mail(&mut stint.output).await? {
            stint.emit().await?;
        }
        (self.offset, stint.is_saved) = (chunk.next_offset, false);
        stint.recorder.record_delay(chunk.fetched_at.elapsed());
        stint.emit().await
    }
}
