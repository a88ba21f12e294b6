//! `ebbway run`: a whole topology in one process.

mod archive;
mod desk;
mod history;

use std::{net::SocketAddr, num::NonZeroUsize, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Result;
use ebbway_crds::Problem;
use ebbway_files::Order;
use ebbway_history::History;
use ebbway_local::{
    TopologyFile,
    run::{self, Run},
    text,
};
use ebbway_tables::Customs;
use tokio::runtime::Runtime;

use self::{
    archive::Archivist,
    desk::{Fences, RunDesk},
    history::Scribe,
};
use crate::{
    api::{self, Api, Feed, Porch},
    gateway::{self, Listener, Texts, Warner},
    parcels,
    service::{self, SecretFolder, book::Book},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    common: run::Arguments,
    /// The order in which rows count [default: time, or arrival with standard input]
    #[arg(long)]
    order: Option<OrderArgument>,
    /// Writes the raw records to this folder or s3://bucket/prefix [default: the archive sink's folder]
    #[arg(long, value_name = "LOCATION")]
    archive: Option<String>,
    #[command(flatten)]
    door: gateway::Door,
    #[command(flatten)]
    options: Options,
}

/// Those that a replay has too.
#[derive(Default, clap::Args)]
pub struct Options {
    /// A GeoJSON file, or a folder of them; may repeat
    #[arg(long, value_name = "PATH")]
    pub fences: Vec<PathBuf>,
    /// The threads to work on; results are the same on any number [default: one for each core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub threads: Option<u16>,
    /// Serves the API and the console, also after the input has ended
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = api::DEFAULT_ADDRESS)]
    pub api: Option<SocketAddr>,
    /// Keeps the history in this SQLite file [default, with a history sink or the API: history.sqlite in the state folder]
    #[arg(long, value_name = "PATH")]
    pub history: Option<PathBuf>,
    #[command(flatten)]
    pub secrets: SecretFolder,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OrderArgument {
    /// As if sorted by time, with ties in file order
    Time,
    /// As they come, as from a live source
    Arrival,
}

pub fn run(
    Arguments { common, order, archive, door, options }: &Arguments,
    customs: &Customs,
) -> Result<ExitCode> {
    let order = order.map(|order| match order {
        OrderArgument::Time => Order::Time,
        OrderArgument::Arrival => Order::Arrival,
    });
    let file = TopologyFile::load(&common.file, customs)?;
    let mut host = Host::new(common, &file, order, options)?;
    host.keep_archive(archive.as_deref())?;
    host.listen(door)?;
    if let Some(url) = host.serve()? {
        text::tell(format_args!("the console is at {url}"));
    }
    host.perform()
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// A run, and all that takes part in it.
pub struct Host<'a> {
    pub run: Run<'a>,
    arguments: &'a run::Arguments,
    options: &'a Options,
    file: &'a TopologyFile,
    api: Option<SocketAddr>,
    fences: Fences,
    book: Option<Arc<Book>>,
    feed: Arc<Feed>,
    pub history: Option<(History, history::Inbox)>,
    listener: Option<Listener>,
    runtime: Option<Arc<Runtime>>,
    /// For the history of a run that keeps no state.
    _scratch: Option<tempfile::TempDir>,
}

impl<'a> Host<'a> {
    pub fn new(
        arguments: &'a run::Arguments,
        file: &'a TopologyFile,
        order: Option<Order>,
        options: &'a Options,
    ) -> Result<Self> {
        service::start_logging();
        let (mut run, topology, state) =
            (Run::prepare(arguments, file, order)?, &file.manifest.topology, arguments.state.as_deref());
        let api = options
            .api
            .or(api::DEFAULT_ADDRESS.parse().ok().filter(|_| topology.api.is_some() && run.is_listening()));
        let book = api.map(|_| Book::open(file, &options.fences).map(Arc::new)).transpose()?;
        let fences = Fences::open(file, &options.fences, state, book.clone())?;
        // An empty collection is given on purpose, as when the last fence has been deleted.
        let has_none =
            options.fences.is_empty() && topology.fences.is_empty() && api.is_none() && !fences.is_edited();
        if let Some(index) = topology.stages.iter().position(|stage| stage.geofence.is_some() && has_none) {
            let problem = Problem::new(format!("spec.stages[{index}].geofence"), "there are no fences");
            return Err(file.refuse([problem.help("pass `--fences PATH`, or list `fences` in the topology")]));
        }
        let scratch = (api.is_some() && state.is_none() && options.history.is_none())
            .then(tempfile::tempdir)
            .transpose()?;
        let folder = state
            .or(scratch.as_ref().map(|folder| folder.path()))
            .filter(|_| api.is_some() || topology.history().is_some());
        let (path, feed) =
            (options.history.clone().or(folder.map(|folder| folder.join("history.sqlite"))), Feed::new());
        if path.is_none() && topology.history().is_some() {
            text::tell("note: with neither `--state` nor `--history`, a run keeps no history");
        }
        let history = path.map(|path| Scribe::join(&mut run, &path, file, feed.clone())).transpose()?;
        Ok(Self {
            run,
            arguments,
            options,
            file,
            api,
            fences,
            book,
            feed,
            history,
            listener: None,
            runtime: None,
            _scratch: scratch,
        })
    }

    /// Most runs need none.
    fn runtime(&mut self) -> Result<Arc<Runtime>> {
        let runtime = self.runtime.take().map_or_else(|| service::runtime().map(Arc::new), Ok)?;
        Ok(self.runtime.insert(runtime).clone())
    }

    /// A trial on a laptop must not write to the bucket of a cluster, so that takes the option.
    fn keep_archive(&mut self, location: Option<&str>) -> Result<()> {
        let (sink, mut spec) = self
            .file
            .manifest
            .topology
            .archive()
            .map(|(sink, spec)| (sink.clone(), spec.clone()))
            .unwrap_or_default();
        match location {
            Some(location) => spec.location = location.into(),
            None if spec.is_on_s3() => {
                text::tell("note: a run writes to S3 only with `--archive`");
                return Ok(());
            }
            None if spec.location.is_empty() => return Ok(()),
            None => {}
        }
        let (runtime, archive) =
            (self.runtime()?, ebbway_archive::Archive::open(&spec, &self.options.secrets)?);
        let archivist = Archivist::new(
            &self.run,
            &self.file.manifest.topology,
            (&sink, spec.every.0),
            self.arguments.state.as_deref(),
            (archive, runtime),
        )?;
        self.run.witnesses.push(Box::new(archivist));
        Ok(())
    }

    /// Does nothing unless the run needs terminals.
    pub fn listen(&mut self, door: &gateway::Door) -> Result<Option<Listener>> {
        let topology = &self.file.manifest.topology;
        if let Some(inlet) =
            topology.terminals().map(|(source, ..)| self.run.inlet(source)).transpose()?.flatten()
        {
            let inbox = self.history.as_ref().map(|(_, inbox)| inbox.clone());
            let on_message = move |message: &[u8]| {
                if let Some((inbox, plate)) =
                    inbox.as_ref().and_then(|inbox| Some((inbox, parcels::plate(message)?)))
                {
                    _ = inbox.send(vec![plate]);
                }
            };
            let listener =
                Listener::start(topology, door, self.arguments.state.as_deref(), inlet, on_message)?;
            self.run
                .witnesses
                .extend(Texts::of(topology).map(|texts| Box::new(Warner(texts, listener.clone())) as _));
            self.listener = Some(listener);
        }
        Ok(self.listener.clone())
    }

    /// Returns the console's URL, if there is to be one.
    pub fn serve(&mut self) -> Result<Option<String>> {
        let (Some(address), Some(book), Some((history, _))) =
            (self.api, self.book.clone(), self.history.clone())
        else {
            return Ok(None);
        };
        let (runtime, manifest) = (self.runtime()?, self.file.manifest.clone());
        let desk = Box::new(RunDesk::join(&mut self.run, self.fences.clone(), self.listener.clone()));
        runtime.block_on(async {
            let porch = Porch::open(address, &manifest, &self.options.secrets).await?;
            let url = porch.url()?;
            porch.serve(Api {
                manifest,
                spared: self.file.outline.not_of_vehicles.clone(),
                history,
                book,
                feed: self.feed.clone(),
                desk,
            });
            Ok(Some(url))
        })
    }

    pub fn perform(self) -> Result<ExitCode> {
        let threads = self.options.threads.map_or_else(cores, usize::from);
        let status = self.run.perform(threads, &*futures::executor::block_on(self.fences.add_stages())?)?;
        if let Some(runtime) = self.runtime.filter(|_| self.api.is_some() && status == ExitCode::SUCCESS) {
            runtime.block_on(async {
                let stop = service::stop_on_signal()?;
                text::tell("the input has ended; the console stays until you stop it");
                stop.cancelled().await;
                anyhow::Ok(())
            })?;
        }
        Ok(status)
    }
}
