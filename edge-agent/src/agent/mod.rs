//! The running agent: one thread for the inputs, the stages and the spool, beside those of the Kafka client.

mod intake;
mod setup;

use std::{
    env,
    path::{Path, PathBuf},
    process::ExitCode,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use ebbway_local::TopologyFile;
use futures::{FutureExt, future::Fuse};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
    task::{JoinSet, LocalSet},
    time::MissedTickBehavior,
};
use tracing::{error, info, warn};
use tracing_subscriber::{filter::Targets, prelude::*};

use self::intake::Intake;
pub use self::setup::Setup;
use crate::{
    Arguments,
    counts::{BACKLOG, Counts, EVENTS, INPUT_UP, RELOADS, SPOOL_BYTES, SPOOL_FULL},
    http,
    inbox::{Inbox, Slot},
    inputs::files::Files,
    ledger::{Entry, Ledger, Options},
    memory,
    topology::{self, Given, Topology},
};

const TICK: Duration = Duration::from_millis(500);
const LEAST_SPOOL_BYTES: u64 = 256 << 10;
/// A checkpoint must always find room.
const LEAST_FREE_BYTES: u64 = 16 << 20;

struct Agent<'a> {
    arguments: &'a Arguments,
    folder: &'a Path,
    given: Given,
    ledger: Ledger,
    intake: Intake,
    setup: Setup,
    inputs: JoinSet<()>,
    uplink: JoinSet<()>,
    has_grown: Rc<Notify>,
    is_disk_full: bool,
}

/// `None` where nothing need outlast the run.
fn state_folder(arguments: &Arguments, file: &TopologyFile) -> Result<Option<PathBuf>> {
    if arguments.common.state.is_some() || file.manifest.topology.sinks.is_empty() {
        return Ok(arguments.common.state.clone());
    }
    let base = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(Some(
        base.context("there is no home folder for the spool: pass `--state DIR`")?
            .join("ebbway-edge")
            .join(&file.manifest.name),
    ))
}

pub fn run(arguments: &Arguments, file: TopologyFile) -> Result<ExitCode> {
    ensure!(arguments.spool_size.0 >= LEAST_SPOOL_BYTES, "--spool-size must be at least 256Ki");
    memory::use_one_heap();
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry()
        .with(log.with_filter(Targets::new().with_target("ebbway", tracing::Level::INFO)))
        .init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = LocalSet::new().block_on(&runtime, start(arguments, file));
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

async fn start(arguments: &Arguments, file: TopologyFile) -> Result<()> {
    let signals =
        [signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let files = Files::open(&file, &arguments.common.input)?;
    let topology = Topology::new(&file, &files.given)?;
    memory::release_code();
    let mut setup = Setup::new(&topology, &files.given, &arguments.secrets)?;
    let lasting = state_folder(arguments, &file)?;
    let scratch = lasting.is_none().then(tempfile::tempdir).transpose()?;
    let folder = lasting
        .as_deref()
        .or(scratch.as_ref().map(|scratch| scratch.path()))
        .context("there is no state folder")?;
    let names =
        Vec::from_iter(files.given.keys().map(|&index| file.manifest.topology.sources[index].name.clone()));
    drop(file);
    memory::release_code();

    let options = Options {
        folder,
        rejected: arguments.common.rejected.clone().unwrap_or_else(|| folder.join("rejected.jsonl")),
        spool_bytes: arguments.spool_size.0,
        name: arguments
            .name
            .clone()
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into()),
        is_lasting: lasting.is_some(),
    };
    let (counts, has_grown) = (Rc::<Counts>::default(), Rc::default());
    let ledger = Ledger::open(options, topology, &counts)
        .with_context(|| format!("cannot use the state in {}", folder.display()))?;
    info!("{} keeps its state in {}", ledger.identity().name, folder.display());
    let inbox = Rc::new(Inbox::new(counts.clone(), ledger.time()));
    if let Some(address) = arguments.listen {
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        info!("serving health and metrics on {}", listener.local_addr()?);
        tokio::task::spawn_local(http::serve(listener, counts));
    }
    // The ledger takes no lines of a source that no stage reads, so they must not count among those that are done.
    let given = ledger.topology().sources().filter(|(index, _)| files.given.contains_key(index));
    let slots = given.map(|(index, source)| (index, Slot::new(&inbox, &source.name))).collect();
    let (name, done) = (ledger.identity().name.clone(), ledger.lines_done(files.fingerprint));
    let agent = Agent {
        arguments,
        folder,
        given: files.given.clone(),
        inputs: setup.start_inputs(&inbox, &ledger),
        uplink: setup.start_uplink(&inbox, &ledger, &has_grown),
        intake: Intake {
            inbox,
            files: (names, files.fingerprint),
            moved_at: Default::default(),
            noted: ledger.delivered.get(),
        },
        ledger,
        setup,
        has_grown,
        is_disk_full: false,
    };
    agent.serve(signals, files.read(slots, &name, done).fuse()).await
}

impl Agent<'_> {
    async fn serve(
        mut self,
        [mut hangup, mut terminate, mut interrupt]: [tokio::signal::unix::Signal; 3],
        files: Fuse<impl Future<Output = Result<()>>>,
    ) -> Result<()> {
        let (mut files, mut ticks, inbox) =
            (std::pin::pin!(files), tokio::time::interval(TICK), self.intake.inbox.clone());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut is_read, mut is_over) = (false, false);
        while !(is_over && (self.uplink.is_empty() || self.backlog() == 0)) {
            tokio::select! {
                            _ = terminate.recv() => break,
                            _ = interrupt.recv() => break,
                            _ = hangup.recv() => self.reload().await?,
                            read = &mut files => {
             self.intake.commit(&mut self.ledger)?;
             is_read = read.map(|()| true)?;
            }
                            () = inbox.due(), if !inbox.is_full.get() => self.intake.commit(&mut self.ledger)?,
                            _ = ticks.tick() => self.on_tick(is_over)?,
                        }
            if is_read && !is_over && self.inputs.is_empty() && !inbox.is_full.get() {
                self.intake.commit(&mut self.ledger)?;
                self.arguments
                    .common
                    .state
                    .is_none()
                    .then(|| self.ledger.record(&Entry::Close))
                    .transpose()?;
                is_over = true;
            }
            self.take_stock()?;
        }
        self.intake.commit(&mut self.ledger)?;
        info!("stopping, with {} in the spool", ebbway_local::text::count(self.backlog(), "event"));
        self.ledger.close()
    }

    fn backlog(&self) -> u64 {
        self.ledger.outbox().borrow().end().saturating_sub(self.ledger.delivered.get())
    }

    fn on_tick(&mut self, is_over: bool) -> Result<()> {
        memory::release_code();
        let disk = rustix::fs::statvfs(self.folder)?;
        self.is_disk_full = disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES;
        if self.intake.inbox.is_full.get() || is_over {
            self.intake.moved_at.clear();
            return Ok(());
        }
        self.intake.commit(&mut self.ledger)?;
        self.intake.tick(&mut self.ledger)
    }

    fn take_stock(&mut self) -> Result<()> {
        if self.ledger.needs_checkpoint() {
            self.ledger.checkpoint()?;
        }
        let (inbox, bytes, backlog) = (&self.intake.inbox, self.ledger.bytes(), self.backlog());
        // Once full, it takes a tenth of room to go on, so that it does not start and stop with each batch.
        let limit = self.arguments.spool_size.0 / 10 * if inbox.is_full.get() { 9 } else { 10 };
        let is_full = bytes >= limit && backlog > 0 || self.is_disk_full;
        match (inbox.is_full.replace(is_full), is_full) {
            (false, true) => warn!(
                "the {} is full: inputs wait, or their messages are dropped",
                if self.is_disk_full { "disk" } else { "spool" }
            ),
            (true, false) => info!("the spool has room again"),
            _ => {}
        }
        [(SPOOL_BYTES, bytes), (SPOOL_FULL, is_full.into()), (BACKLOG, backlog)]
            .into_iter()
            .for_each(|(metric, value)| _ = inbox.counts.set(metric, "", value));
        if backlog > 0 {
            self.has_grown.notify_one();
        }
        Ok(())
    }

    /// Fails only if the state cannot be stored.
    async fn reload(&mut self) -> Result<()> {
        let (inbox, path) = (self.intake.inbox.clone(), &self.arguments.common.file);
        let prepare = || {
            let topology = Topology::new(&topology::load(path)?, &self.given)?;
            let is_the_same = |index: &usize| {
                topology.manifest.topology.sources.get(*index)
                    == self.ledger.topology().manifest.topology.sources.get(*index)
            };
            ensure!(
                self.given.keys().all(is_the_same),
                "a source that `--input` names cannot change or move"
            );
            Ok((Setup::new(&topology, &self.given, &self.arguments.secrets)?, topology))
        };
        let (mut setup, topology) = match prepare() {
            Ok(prepared) => prepared,
            Err(error) => {
                error!("the topology from before stays: {error:#}");
                inbox.counts.add(RELOADS, "refused", 1);
                return Ok(());
            }
        };
        if setup.inputs != self.setup.inputs {
            self.inputs.shutdown().await;
        }
        self.intake.commit(&mut self.ledger)?;
        let spec = &topology.manifest.topology;
        inbox.counts.retain(EVENTS, |name| spec.stages.iter().any(|stage| stage.name == name));
        inbox.counts.retain(INPUT_UP, |name| topology.sources().any(|(_, source)| source.name == name));
        self.ledger.switch(topology)?;
        if setup.inputs != self.setup.inputs {
            self.inputs = setup.start_inputs(&inbox, &self.ledger);
        }
        if setup.uplink != self.setup.uplink {
            self.uplink.shutdown().await;
            self.uplink = setup.start_uplink(&inbox, &self.ledger, &self.has_grown);
        }
        self.setup = setup;
        inbox.counts.add(RELOADS, "done", 1);
        info!("reloaded {}", path.display());
        Ok(())
    }
}
