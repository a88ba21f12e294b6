//! The listener of `ebbway run`. With a state folder, the roster and the raw messages are files in it.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    rc::Rc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use ebbway_crds::StreamTopologySpec;
use ebbway_local::run::Listener;
use ebbway_records::{Batch, Message, MessageDecoder, Timestamp};
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};
use tracing_subscriber::prelude::*;

use super::{
    Door, Entry, Notice, Texts,
    hub::{Hub, Records},
    on_one_thread,
    queue::Ticket,
};
use crate::service;

pub const ROSTER_FILE: &str = "terminals.jsonl";
const PAUSE: Duration = Duration::from_millis(5);
/// How soon what `ebbway terminal` has added is seen.
const ROSTER_PERIOD: Duration = Duration::from_millis(200);

type Batches = crossbeam_channel::Sender<Result<Batch, ebbway_files::Error>>;

/// A file of lines, which others may append to as well.
pub struct Log(File);

impl Log {
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let open = || {
            fs::create_dir_all(folder)?;
            File::options().create(true).append(true).mode(0o600).open(folder.join(name))
        };
        Ok(Self(open().with_context(|| format!("cannot write to {}", folder.join(name).display()))?))
    }

    /// It starts with a line feed, in case a power cut has torn the last line.
    pub fn append(&self, lines: impl Iterator<Item = String>) -> io::Result<()> {
        let text = String::from_iter(lines.map(|line| line + "\n"));
        if !text.is_empty() {
            (&self.0).write_all(format!("\n{text}").as_bytes())?;
            self.0.sync_data()?;
        }
        Ok(())
    }
}

struct Roster {
    log: Log,
    reader: BufReader<File>,
    line: Vec<u8>,
}

impl Roster {
    fn catch_up(&mut self, hub: &Hub) -> io::Result<()> {
        while self.reader.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            serde_json::from_slice(&std::mem::take(&mut self.line))
                .iter()
                .for_each(|entry| hub.apply_entry(entry));
        }
        Ok(())
    }
}

pub fn start_in_a_run(
    topology: &StreamTopologySpec,
    door: &Door,
    state: Option<&Path>,
    decoder: MessageDecoder,
) -> Result<Listener> {
    tracing_subscriber::registry().with(service::log_to_standard_error()).init();
    let open = |folder: &Path| {
        let log = Log::open(folder, ROSTER_FILE)?;
        anyhow::Ok((
            Roster { log, reader: BufReader::new(File::open(folder.join(ROSTER_FILE))?), line: Vec::new() },
            Log::open(folder, "messages.jsonl")?,
        ))
    };
    let (roster, raw) = state.map(open).transpose()?.unzip();
    let ((sender, batches), (saved, were_saved), (notices, to_apply)) =
        (crossbeam_channel::bounded(1), watch::channel(0), mpsc::channel(4096));
    let (texts, topology, door) = (Texts::of(topology), topology.clone(), door.clone());
    thread::spawn(move || {
        let result = on_one_thread(async {
            let hub = Hub::new(&topology, 1, Default::default())?;
            let mut roster = roster;
            roster.as_mut().map(|roster| roster.catch_up(&hub)).transpose()?;
            let sockets = door.open(&hub).await?;
            tokio::try_join!(
                sockets.serve(),
                keep_roster(&hub, roster),
                pass_notices(&hub, to_apply),
                feed(&hub, decoder, &sender, raw.map(|raw| (raw, were_saved)))
            )
        });
        let failure = result.err().map(|error| ebbway_files::Error::Read {
            input: "terminals".into(),
            source: io::Error::other(format!("{error:#}")),
        });
        failure.map(|failure| sender.send(Err(failure)).is_ok())
    });
    Ok(Listener {
        batches,
        on_saved: Box::new(move |count| _ = saved.send(count)),
        on_event: Box::new(move |kind, json| {
            texts
                .iter()
                .flat_map(|texts| texts.notices(kind, json))
                .for_each(|notice| _ = notices.blocking_send(notice))
        }),
    })
}

async fn keep_roster(hub: &Hub, mut file: Option<Roster>) -> Result<()> {
    loop {
        let (entries, ticket) =
            tokio::time::timeout(ROSTER_PERIOD, hub.entries.take()).await.unwrap_or_default();
        match &mut file {
            Some(file) => {
                file.log.append(entries.iter().map(|entry: &Entry| serde_json::json!(entry).to_string()))?;
                file.catch_up(hub)?;
            }
            None => entries.iter().for_each(|entry| hub.apply_entry(entry)),
        }
        ticket.finish();
    }
}

async fn pass_notices(hub: &Hub, mut orders: mpsc::Receiver<Notice>) -> Result<()> {
    loop {
        tokio::select! {
            Some(order) = orders.recv() => hub.apply_notice(order),
            (answers, _) = hub.answers.take() => answers.into_iter().for_each(|answer| hub.apply_notice(answer)),
        }
    }
}

/// `state` has the file for raw messages, and the number of batches that a checkpoint covers.
async fn feed(
    hub: &Hub,
    mut decoder: MessageDecoder,
    batches: &Batches,
    mut state: Option<(Log, watch::Receiver<u64>)>,
) -> Result<()> {
    let (mut unsaved, mut count, mut lines) = (VecDeque::<(u64, Rc<Ticket>)>::new(), 0, 1..);
    loop {
        let has_saved = async { state.as_mut()?.1.changed().await.ok() };
        tokio::select! {
            Some(()) = has_saved => {}
            (Records { positions, raw, .. }, ticket) = hub.records.take() => {
                state.iter().try_for_each(|(log, _)| log.append(raw.iter().map(|(_, line)| line.clone())))?;
                let records = positions.iter().flat_map(|text| text.split_inclusive(|&byte| byte == b'\n')).zip(&mut lines);
                let messages = records.map(|(bytes, line)| Message { bytes, origin: (0, line), arrived: Timestamp::MAX });
                let mut batch = Ok(decoder.decode(messages, &["terminals".into()]));
                while let Err(crossbeam_channel::TrySendError::Full(again)) = batches.try_send(batch) {
                    batch = again;
                    sleep(PAUSE).await;
                }
                count += 1;
                unsaved.push_back((count, ticket));
                sleep(PAUSE).await;
            }
        }
        let saved = state.as_ref().map_or(count, |(_, saved)| *saved.borrow());
        while let Some((_, ticket)) = unsaved.pop_front_if(|(number, _)| *number <= saved) {
            ticket.finish();
        }
    }
}
