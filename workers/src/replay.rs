//! `ebbway replay`: a run over a period of the archive.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    ops::Range,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use ebbway_archive::{Archive, Stored};
use ebbway_crds::{Format, Source};
use ebbway_files::Order;
use ebbway_local::{TopologyFile, run::InputArgument, support::used_sources};
use ebbway_records::Timestamp;
use ebbway_tables::Customs;
use tokio::runtime::Runtime;

use crate::{
    moment::Moment,
    run::{Host, Options},
    service,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, whose sources are named as those of the archive
    file: PathBuf,
    /// A folder, or s3://bucket/prefix [default: that of the topology's archive sink]
    #[arg(long, value_name = "LOCATION")]
    archive: Option<String>,
    /// The start of the period: a date in UTC, or a time such as 2025-01-06T08:00:00+08:00 [default: the archive's]
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// The first date or time that is not included [default: none]
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
    /// Writes the run's counts here, as JSON
    #[arg(long, value_name = "PATH")]
    stats: Option<PathBuf>,
    /// Appends rejected rows here [default: a temporary file]
    #[arg(long, value_name = "PATH")]
    rejected: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

struct Period {
    archive: Archive,
    runtime: Runtime,
    times: Range<Timestamp>,
}

pub fn replay(arguments: &Arguments, customs: &Customs) -> Result<ExitCode> {
    let mut file = TopologyFile::load(&arguments.file, customs)?;
    let topology = &mut file.manifest.topology;
    let mut spec = topology.archive().map(|(_, spec)| spec.clone()).unwrap_or_default();
    spec.location = arguments.archive.clone().unwrap_or(spec.location);
    ensure!(!spec.location.is_empty(), "the topology has no archive sink: pass `--archive LOCATION`");
    ensure!(
        spec.is_on_s3() || PathBuf::from(&spec.location).is_dir(),
        "there is no folder {}",
        spec.location
    );
    // Archived CSV has its header, and a period that is replayed may be older than the history is kept.
    topology
        .sources
        .iter_mut()
        .filter(|source| source.format == Format::Csv)
        .for_each(|source| source.columns = None);
    topology
        .sinks
        .iter_mut()
        .for_each(|sink| sink.history.iter_mut().for_each(|history| history.retention = None));
    let times =
        arguments.from.map_or(Timestamp::MIN, |from| from.0)..arguments.to.map_or(Timestamp::MAX, |to| to.0);
    ensure!(!times.is_empty(), "`--to` must be later than `--from`");
    let period = Arc::new(Period {
        archive: Archive::open(&spec, &arguments.options.secrets)?,
        runtime: service::runtime()?,
        times,
    });
    let mut input = Vec::new();
    for (_, source) in used_sources(&file.manifest.topology, &file.outline) {
        input.append(&mut period.inputs(source)?);
    }
    let (stats, rejected) = (arguments.stats.clone(), arguments.rejected.clone());
    let common = ebbway_local::run::Arguments { input, stats, rejected, ..Default::default() };
    let mut host = Host::new(&common, &file, Some(Order::Time), &arguments.options)?;
    host.serve()?.inspect(|url| ebbway_local::text::tell(format_args!("the console is at {url}")));
    host.perform()
}

impl Period {
    fn read(&self, path: &str, mut visit: impl FnMut(Stored)) -> Result<()> {
        let is_within = |record: &Stored| record.time.is_none_or(|time| self.times.contains(&time));
        let mut read = || {
            ebbway_archive::read(self.runtime.block_on(self.archive.fetch(path))?, |record| {
                if is_within(&record) {
                    visit(record)
                }
            })
        };
        read().with_context(|| format!("cannot read {path} of the archive"))
    }

    /// CSV makes one for each header that it has had.
    fn inputs(self: &Arc<Self>, source: &Source) -> Result<Vec<InputArgument>> {
        let (name, files) =
            (&source.name, self.runtime.block_on(self.archive.files(&source.name, &self.times))?);
        let mut by_header = BTreeMap::<Vec<u8>, (Vec<String>, u64)>::new();
        for path in files {
            self.read(&path, |record| {
                if !by_header.contains_key(record.header) {
                    by_header.insert(record.header.into(), Default::default());
                }
                if let Some((paths, bytes)) = by_header.get_mut(record.header) {
                    paths.extend((paths.last() != Some(&path)).then(|| path.clone()));
                    *bytes += record.text.len() as u64 + 1;
                }
            })?;
        }
        if by_header.is_empty() {
            ebbway_local::text::tell(format_args!(
                "note: the archive has no records of source `{name}` in this period"
            ));
            return Ok(vec![InputArgument::of_text(name, "nothing", Arc::new(|| Box::new(io::empty())), 0)]);
        }
        let input = |(header, (paths, bytes)): (Vec<u8>, (Vec<String>, u64))| {
            let (is_json, format) = (header.is_empty(), if header.is_empty() { "jsonl" } else { "csv" });
            ensure!(
                is_json == source.format.is_json(),
                "the archive has `{name}` as {format}, so the source needs that `format`"
            );
            let (label, period) = (format!("the archive of `{name}`"), self.clone());
            let open = move || {
                let ready = io::Cursor::new(if is_json { Vec::new() } else { [&header[..], b"\n"].concat() });
                Box::new(Text {
                    period: period.clone(),
                    header: header.clone(),
                    paths: paths.clone().into_iter(),
                    ready,
                }) as _
            };
            Ok(InputArgument::of_text(name, &label, Arc::new(open), bytes))
        };
        by_header.into_iter().map(input).collect()
    }
}

/// The records that have one header, as the text of a file.
struct Text {
    period: Arc<Period>,
    header: Vec<u8>,
    paths: std::vec::IntoIter<String>,
    ready: io::Cursor<Vec<u8>>,
}

impl Read for Text {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64
            && let Some(path) = self.paths.next()
        {
            self.ready.set_position(0);
            let text = self.ready.get_mut();
            text.clear();
            let add = |record: Stored| {
                if record.header == self.header {
                    let start = text.len();
                    text.extend_from_slice(record.text);
                    // A message of JSON may have been spread over lines.
                    if record.header.is_empty() {
                        text[start..].iter_mut().for_each(|byte| {
                            *byte = if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte }
                        });
                    }
                    text.push(b'\n');
                }
            };
            self.period.read(&path, add).map_err(|error| io::Error::other(format!("{error:#}")))?;
        }
        self.ready.read(out)
    }
}
