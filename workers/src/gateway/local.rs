//! The listener of `ebbway run`. With a state folder, the roster and the raw messages are files in it.

use std::{collections::VecDeque, io, net::SocketAddr, path::Path, rc::Rc, thread, time::Duration};

use anyhow::{Context, Result};
use crossbeam_channel::{Sender, TrySendError};
use ebbway_crds::StreamTopologySpec;
use ebbway_local::run::{Delivery, Inlet, Line, Witness};
use tokio::{
    sync::{broadcast, mpsc, oneshot},
    time::sleep,
};

use super::{
    Answer, Door, Entry, Notice, Texts,
    hub::{Hub, Records},
    on_one_thread,
    queue::Ticket,
};
use crate::log::Log;

pub const ROSTER_FILE: &str = "terminals.jsonl";
const PAUSE: Duration = Duration::from_millis(5);
/// How soon what `ebbway terminal` has added is seen.
const ROSTER_PERIOD: Duration = Duration::from_millis(200);
const GONE: &str = "the listener for terminals has ended";

enum Request {
    Notice(Notice),
    Roster(Vec<Entry>, oneshot::Sender<()>),
}

/// The way to a listener from other threads.
#[derive(Clone)]
pub struct Listener {
    pub address: SocketAddr,
    pub answers: broadcast::Sender<Answer>,
    requests: mpsc::Sender<Request>,
}

impl Listener {
    /// `on_message` sees each raw message.
    pub fn start(
        topology: &StreamTopologySpec,
        door: &Door,
        state: Option<&Path>,
        inlet: Inlet,
        on_message: impl Fn(&[u8]) + Send + 'static,
    ) -> Result<Self> {
        let [roster, raw] = [ROSTER_FILE, "messages.jsonl"]
            .map(|name| state.map(|folder| Log::open(folder, name)).transpose());
        let (mut roster, raw) = (roster?, raw?);
        let ((requests, to_serve), answers, (started, has_started)) =
            (mpsc::channel(4096), broadcast::Sender::new(1024), std::sync::mpsc::channel());
        let (topology, door, answered, deliveries) =
            (topology.clone(), door.clone(), answers.clone(), inlet.deliveries.clone());
        let thread = thread::spawn(move || {
            on_one_thread(async {
                let hub = Hub::new(&topology, 1, Default::default())?;
                roster.as_mut().map(|roster| catch_up(roster, &hub)).transpose()?;
                let sockets = door.open(&hub).await?;
                _ = started.send(sockets.address()?);
                let result = tokio::try_join!(
                    sockets.serve(),
                    keep_roster(&hub, roster),
                    serve(&hub, to_serve, &answered),
                    feed(&hub, inlet, raw, on_message)
                );
                if let Err(error) = result {
                    let source = io::Error::other(format!("{error:#}"));
                    _ = deliveries.send(Delivery::Failure(ebbway_files::Error::Read {
                        input: "terminals".into(),
                        source,
                    }));
                }
                Ok(())
            })
        });
        match has_started.recv() {
            Ok(address) => Ok(Self { address, answers, requests }),
            Err(_) => Err(thread.join().ok().and_then(Result::err).context(GONE)?),
        }
    }

    pub async fn notify(&self, notice: Notice) -> Result<()> {
        self.requests.send(Request::Notice(notice)).await.ok().context(GONE)
    }

    pub async fn change_roster(&self, entries: Vec<Entry>) -> Result<()> {
        let (done, is_done) = oneshot::channel();
        _ = self.requests.send(Request::Roster(entries, done)).await;
        is_done.await.ok().context(GONE)
    }
}

/// The `driver` sinks of a run.
pub struct Warner(pub Texts, pub Listener);

impl Witness for Warner {
    fn on_event(&mut self, event: &Line) {
        for notice in self.0.notices(event.kind, &event.json) {
            _ = self.1.requests.blocking_send(Request::Notice(notice));
        }
    }
}

fn catch_up(roster: &mut Log, hub: &Hub) -> io::Result<()> {
    while let Some(entry) = roster.next()? {
        hub.apply_entry(&entry);
    }
    Ok(())
}

async fn keep_roster(hub: &Hub, mut file: Option<Log>) -> Result<()> {
    loop {
        let (entries, ticket) =
            tokio::time::timeout(ROSTER_PERIOD, hub.entries.take()).await.unwrap_or_default();
        match &mut file {
            Some(file) => {
                file.append(entries.iter().map(|entry: &Entry| serde_json::json!(entry).to_string()))?;
                catch_up(file, hub)?;
            }
            None => entries.iter().for_each(|entry| hub.apply_entry(entry)),
        }
        ticket.finish();
    }
}

async fn serve(
    hub: &Hub,
    mut requests: mpsc::Receiver<Request>,
    answered: &broadcast::Sender<Answer>,
) -> Result<()> {
    loop {
        tokio::select! {
            Some(request) = requests.recv() => match request {
                Request::Notice(notice) => hub.apply_notice(notice),
                Request::Roster(entries, done) => {
                    hub.entries.add(|all| all.extend(entries)).wait().await;
                    _ = done.send(());
                }
            },
            (notices, _) = hub.answers.take() => for notice in notices {
                if let Notice::Answer(answer) = &notice {
                    _ = answered.send(answer.clone());
                }
                hub.apply_notice(notice);
            },
        }
    }
}

/// The thread serves its connections while it waits.
async fn deliver(deliveries: &Sender<Delivery>, mut delivery: Delivery) {
    while let Err(TrySendError::Full(again)) = deliveries.try_send(delivery) {
        delivery = again;
        sleep(PAUSE).await;
    }
}

async fn feed(hub: &Hub, mut inlet: Inlet, raw_log: Option<Log>, on_message: impl Fn(&[u8])) -> Result<()> {
    let (mut unsaved, (receipts, mut saved)) = (VecDeque::<Rc<Ticket>>::new(), mpsc::unbounded_channel());
    loop {
        tokio::select! {
            biased;
            _ = saved.recv() => unsaved.pop_front().into_iter().for_each(|ticket| ticket.finish()),
            (Records { positions, raw, .. }, ticket) = hub.records.take() => {
                raw_log.iter().try_for_each(|log| log.append(raw.iter().map(|(_, line)| line.clone())))?;
                raw.iter().for_each(|(_, line)| on_message(line.as_bytes()));
                let (records, receipts) = (inlet.decode(&positions.concat()), receipts.clone());
                deliver(&inlet.deliveries, records).await;
                deliver(&inlet.deliveries, Delivery::Receipt(Box::new(move || _ = receipts.send(())))).await;
                unsaved.push_back(ticket);
                sleep(PAUSE).await;
            }
        }
    }
}
