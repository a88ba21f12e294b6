//! Moves the history's entries from its outbox topic to PostgreSQL, and the terminals' plates from theirs.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use ebbway_crds::Sink;
use ebbway_history::{History, Rows, Writer};
use ebbway_kafka::{Chunk, Fetcher, Subscription};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use super::{
    Worker,
    sinks::resume,
    supervisor::{Shift, Supervisor},
};
use crate::{parcels, service::failure::persist};

const MAX_ROWS: usize = 50_000;
/// While there is little, it is gathered for so long.
const LINGER: Duration = Duration::from_millis(400);
/// How soon a rollback is noticed while there is nothing to write.
const IDLE_CHECK: Duration = Duration::from_secs(10);
const NEXT_CHUNK: Duration = Duration::from_millis(5);
/// They bound the memory, and leave connections for the state store.
const WRITES_UNDER_WAY: usize = 2;
const EXPIRY_PERIOD: Duration = Duration::from_secs(3600);

struct Scribe {
    worker: Arc<Worker>,
    sink: Sink,
    history: History,
    fetcher: Fetcher,
    turns: Semaphore,
}

pub async fn serve(worker: Arc<Worker>, stop: &CancellationToken) -> Result<()> {
    let (deployment, topology) = (&worker.deployment, &worker.deployment.file.manifest.topology);
    let Some(sink) = topology.history() else { return Ok(()) };
    let (outbox, messages) =
        (deployment.outbox(sink), topology.terminals().map(|_| deployment.name("messages")));
    let prepare = persist(|| async {
        if let Some(messages) = &messages {
            deployment.ensure_topic(messages, 1).await?;
        }
        Ok((deployment.history().await?, Fetcher::start(&deployment.settings, &outbox)?))
    });
    let Some((history, fetcher)) =
        stop.run_until_cancelled(prepare).await.transpose().inspect_err(|_| stop.cancel())?
    else {
        return Ok(());
    };
    let topics = [outbox.clone()].into_iter().chain(messages).collect();
    let supervisor = Supervisor::join(&deployment.settings, &outbox, topics, Arc::default(), stop)?;
    let scribe = Arc::new(Scribe {
        worker: worker.clone(),
        sink: sink.clone(),
        history,
        fetcher,
        turns: Semaphore::new(WRITES_UNDER_WAY),
    });
    let task = move |shift: Shift| {
        let scribe = scribe.clone();
        async move { shift.stop.run_until_cancelled(scribe.work(&shift)).await.unwrap_or(Ok(())) }
    };
    supervisor.run(task).await
}

impl Scribe {
    async fn work(&self, shift: &Shift) -> Result<()> {
        let (place, is_outbox) =
            (&shift.place, shift.place.topic == self.worker.deployment.outbox(&self.sink));
        let (writer, settled) = self.history.writer_of(&place.to_string()).await?;
        let start = resume(&self.worker, (&self.sink.name, place), settled, !is_outbox).await?;
        let expire = async {
            let retention = self.sink.history.as_ref().and_then(|history| history.retention);
            while let Some(retention) = retention.filter(|_| is_outbox && place.partition == 0) {
                let result = self.history.expire(retention.0).await;
                let result = result
                    .map_err(|error| warn!("cannot delete old history: {:#}", anyhow::Error::from(error)));
                sleep(if result.is_ok() { EXPIRY_PERIOD } else { EXPIRY_PERIOD / 60 }).await;
            }
            Ok(())
        };
        tokio::try_join!(self.drain(shift, writer, self.fetcher.subscribe(place, start), is_outbox), expire)
            .map(drop)
    }

    async fn drain(
        &self,
        shift: &Shift,
        mut writer: Writer,
        mut entries: Subscription,
        is_outbox: bool,
    ) -> Result<()> {
        let add = |rows: &mut Rows, chunk: Chunk| {
            for record in chunk.records() {
                let parcel = if is_outbox {
                    parcels::decode(record)?
                } else {
                    Vec::from_iter(parcels::plate(record.bytes))
                };
                parcel.into_iter().for_each(|entry| rows.add(entry));
            }
            anyhow::Ok(chunk.next_offset)
        };
        let (mut unsettled, mut is_behind) = (None, false);
        loop {
            let patience = if unsettled.is_some() { writer.patience() } else { IDLE_CHECK };
            if let Ok(chunk) = timeout(patience, entries.next()).await {
                let mut rows = Rows::default();
                let mut offset = add(&mut rows, chunk?)?;
                if !is_behind && rows.count() < MAX_ROWS / 25 {
                    sleep(LINGER).await;
                }
                let _turn = self.turns.acquire().await;
                while rows.count() < MAX_ROWS
                    && let Ok(chunk) = timeout(NEXT_CHUNK, entries.next()).await
                {
                    offset = add(&mut rows, chunk?)?;
                }
                writer.write(&rows, offset).instrument(info_span!("history", rows = rows.count())).await?;
                self.worker.metrics.count_stored(&self.sink.name, rows.count());
                (unsettled, is_behind) = (Some(offset), rows.count() >= MAX_ROWS / 5);
            } else if unsettled.is_none() {
                writer.settle().await?;
            }
            if let Some(offset) = unsettled.take_if(|_| writer.patience().is_zero()) {
                writer.settle().await?;
                shift.group.commit(&shift.place, offset);
            }
        }
    }
}
