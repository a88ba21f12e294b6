//! Copies the sources' topics to the archive. Kafka holds the records until their file is due.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use ebbway_archive::{Archive, Record, Records, Spans};
use ebbway_crds::Format;
use ebbway_kafka::Fetcher;
use ebbway_records::{Message, MessageDecoder, Schema, Timestamp};
use ebbway_sdo::versioned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

use super::{
    Worker,
    sinks::resume,
    source::Source,
    supervisor::{Shift, Supervisor},
    uplinks::Uplinks,
};
use crate::service::failure::Refusal;

const FORMAT_VERSION: u8 = 1;
const POLL: Duration = Duration::from_secs(10);
/// So many messages make a file before it is due.
const ENOUGH: i64 = 100_000;

/// What a span's first writer has decided.
#[derive(Serialize, Deserialize)]
struct Claim {
    end: i64,
    before: Uplinks,
    after: Uplinks,
}

struct Archivist {
    worker: Arc<Worker>,
    name: String,
    every: Duration,
    archive: Archive,
    fetcher: Fetcher,
    /// One partition's records are in memory at a time.
    turn: Mutex<()>,
}

pub async fn serve(worker: Arc<Worker>, archive: Option<Archive>, stop: &CancellationToken) -> Result<()> {
    let (deployment, group) = (&worker.deployment, worker.deployment.name("archive"));
    let Some((archive, (sink, spec))) = archive.zip(deployment.file.manifest.topology.archive()) else {
        return Ok(());
    };
    let topics = worker
        .sources
        .iter()
        .filter(|source| sink.takes(&source.spec.name))
        .map(|source| source.topic.clone());
    let fetcher = Fetcher::start(&deployment.settings, &group).inspect_err(|_| stop.cancel())?;
    let supervisor = Supervisor::join(&deployment.settings, &group, topics.collect(), Arc::default(), stop)?;
    let archivist = Arc::new(Archivist {
        worker: worker.clone(),
        name: sink.name.clone(),
        every: spec.every.0,
        archive,
        fetcher,
        turn: Mutex::default(),
    });
    let task = move |shift: Shift| {
        let archivist = archivist.clone();
        async move { shift.stop.run_until_cancelled(archivist.work(&shift)).await.unwrap_or(Ok(())) }
    };
    supervisor.run(task).await
}

struct Copier<'a> {
    archivist: &'a Archivist,
    shift: &'a Shift,
    source: &'a Source,
    spans: Spans,
    decoder: MessageDecoder,
    offset: i64,
    uplinks: Uplinks,
}

impl Archivist {
    async fn work(&self, shift: &Shift) -> Result<()> {
        let (place, deployment) = (&shift.place, &self.worker.deployment);
        let source = self.worker.source_of(place)?;
        let spans = self.archive.spans(&source.spec.name, &format!("{}-{}", place.topic, place.partition));
        // The group's offset only saves work: it shortens the search, and shows that a span's files are there.
        let (committed, held) =
            (self.fetcher.committed(place).await?, deployment.cluster.offsets(place).await?);
        let mut last = spans.last(committed.map(|offset| (offset - 4 * ENOUGH).max(0))).await?;
        if last.is_none() && committed.is_some() {
            last = spans.last(None).await?;
        }
        let (mut offset, mut uplinks) = (held.start, Uplinks::default());
        if let Some((start, claim)) = last {
            let Claim { end, before, after } = versioned::decode(FORMAT_VERSION, &claim)?;
            if end > held.end {
                return Err(Refusal(format!("the archive has more of {place} than Kafka, as if that were made anew; give it another `location`")).into());
            }
            (offset, uplinks) = if committed >= Some(end) { (end, after) } else { (start, before) };
        }
        let decoder = MessageDecoder::new(Schema::new(
            &source.spec,
            &deployment.file.manifest.topology.unshifted_regions,
        )?)?;
        let offset = resume(&self.worker, (&self.name, place), offset, false).await?;
        let (mut copy, mut due_at) =
            (Copier { archivist: self, shift, source, spans, decoder, offset, uplinks }, Instant::now());
        loop {
            let end = deployment.cluster.offsets(place).await?.end;
            if Instant::now() >= due_at || end - copy.offset >= ENOUGH {
                due_at = Instant::now() + self.every;
                while copy.offset < end {
                    copy.span(end).instrument(info_span!("archive", partition = %place)).await?;
                }
            }
            tokio::time::sleep(POLL.min(due_at.saturating_duration_since(Instant::now())).max(POLL / 100))
                .await;
        }
    }
}

impl Copier<'_> {
    async fn span(&mut self, most: i64) -> Result<()> {
        let (archivist, place, start) = (self.archivist, &self.shift.place, self.offset);
        let _turn = archivist.turn.lock().await;
        let (mut records, ours) = self.read(start..most, true).await?;
        let claim: Claim = versioned::decode(
            FORMAT_VERSION,
            &self.spans.claim(start, versioned::encode(FORMAT_VERSION, &ours)?).await?,
        )?;
        if claim.end != ours.end {
            records = self.read(start..claim.end, false).await?.0;
        }
        archivist
            .archive
            .write(
                &self.source.spec.name,
                &format!("{}-{:04}-{start:020}", place.topic, place.partition),
                &records,
            )
            .await?;
        archivist.worker.metrics.count_stored(&archivist.name, records.count());
        self.shift.group.commit(place, claim.end);
        (self.offset, self.uplinks) = (claim.end, claim.after);
        Ok(())
    }

    async fn read(&mut self, offsets: Range<i64>, may_stop: bool) -> Result<(Records, Claim)> {
        let (source, decoder, place) = (self.source, &mut self.decoder, &self.shift.place);
        let (mut records, mut messages) =
            (Records::new(&decoder.headers()), self.archivist.fetcher.subscribe(place, offsets.start));
        let mut claim =
            Claim { end: offsets.start, before: self.uplinks.clone(), after: self.uplinks.clone() };
        while claim.end < offsets.end && !(may_stop && records.is_full()) {
            let chunk = messages.next().await?;
            let wanted = chunk.records().take_while(|record| record.offset < offsets.end);
            let sifted = if source.spec.format == Format::Edge {
                claim.after.sift(wanted.clone())
            } else {
                Default::default()
            };
            for message in wanted.filter(|record| sifted.repeats.binary_search(&record.offset).is_err()) {
                let arrived = Timestamp::from_millis(message.timestamp_ms.unwrap_or(0));
                let message = Message { bytes: message.bytes, origin: (place.partition, 0), arrived };
                let (header, batch) = (
                    decoder.header_of(message.bytes),
                    decoder.decode([message].into_iter(), &source.input_names),
                );
                let rows = batch
                    .rows
                    .iter()
                    .map(|row| Record::of_row(&batch, row, source.spec.position.is_some(), arrived));
                rows.chain(batch.rejected.iter().map(|rejection| Record::of_rejection(rejection, arrived)))
                    .for_each(|record| records.push(record.under(header)));
            }
            claim.after.accept(sifted);
            claim.end = chunk.next_offset.min(offsets.end);
        }
        Ok((records, claim))
    }
}
