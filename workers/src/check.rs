//! Loads a topology's file, and shows its mistakes in their place.

use std::{
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use ebbway_crds::{Format, MAX_MANIFEST_BYTES, Manifest, Mistake, Problem};
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

use crate::{fences, text};

const MAX_MISTAKES_SHOWN: usize = 20;
/// A line past this length, such as a whole file of JSON, is named and not drawn.
const MAX_DRAWN_LINE_BYTES: usize = 400;

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML file with the StreamTopology, and its SdoPolicy if it has one
    file: PathBuf,
    /// A GeoJSON file, or a folder of them, to check too; may repeat
    #[arg(long, value_name = "PATH")]
    fences: Vec<PathBuf>,
}

pub fn check(arguments: &Arguments) -> Result<()> {
    let file = TopologyFile::load(&arguments.file)?;
    let mut fences = 0;
    fences::read(&file, &arguments.fences, |_| {
        fences += 1;
        Ok(())
    })?;
    let Manifest { name, topology, .. } = &file.manifest;
    let counts = [
        (topology.sources.len() as u64, "source"),
        (topology.stages.len() as u64, "stage"),
        (fences, "fence"),
    ];
    text::tell(format_args!(
        "topology {name} is valid: {}",
        counts.map(|(n, noun)| text::count(n, noun)).join(", ")
    ));
    for problem in file.unsupported() {
        text::tell(format_args!("note: {}: {}", problem.path, problem.message));
    }
    Ok(())
}

pub struct TopologyFile {
    pub manifest: Manifest,
    name: String,
    text: String,
}

impl TopologyFile {
    pub fn load(path: &Path) -> Result<Self> {
        let (name, mut text) = (path.display().to_string(), String::new());
        text::open(path)
            .and_then(|file| file.take(MAX_MANIFEST_BYTES as u64 + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {name}"))?;
        let manifest = Manifest::parse(&text).map_err(|mistakes| explain(&name, &text, mistakes))?;
        if manifest.ignores_a_policy {
            text::tell("note: the SdoPolicy in this file is not used, as `spec.sdoPolicy` does not name it");
        }
        Ok(Self { manifest, name, text })
    }

    pub fn refuse(&self, problems: impl IntoIterator<Item = Problem>) -> anyhow::Error {
        explain(
            &self.name,
            &self.text,
            problems.into_iter().map(|problem| self.manifest.locate(problem)).collect(),
        )
    }

    /// What the resource's schema allows and this version cannot run.
    pub fn unsupported(&self) -> Vec<Problem> {
        let topology = &self.manifest.topology;
        let formats = topology
            .sources
            .iter()
            .enumerate()
            .filter(|(_, source)| !matches!(source.format, Format::Csv | Format::Jsonl));
        let formats = formats.map(|(index, _)| {
            Problem::new(format!("spec.sources[{index}].format"), "this version reads only csv and jsonl")
        });
        let stages = topology
            .stages
            .iter()
            .enumerate()
            .filter(|(_, stage)| stage.geofence.is_none() && stage.overspeed.is_none());
        let stages = stages.map(|(index, _)| {
            Problem::new(
                format!("spec.stages[{index}]"),
                "this version runs only geofence and overspeed stages",
            )
        });
        formats.chain(stages).collect()
    }
}

fn explain(name: &str, text: &str, mistakes: Vec<Mistake>) -> anyhow::Error {
    let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let theme = if is_coloured { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).with_context_lines(0);
    let mut message = format!("{name} has {}\n", text::count(mistakes.len() as u64, "mistake"));
    for Mistake { problem, span } in mistakes.into_iter().take(MAX_MISTAKES_SHOWN) {
        let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let place = if problem.path.is_empty() {
            format!("line {line}")
        } else {
            format!("line {line}, {}", problem.path)
        };
        let mut diagnostic = MietteDiagnostic::new(format!("{place}: {}", problem.message));
        diagnostic.help = problem.help;
        if text.lines().nth(line - 1).is_some_and(|line| line.len() <= MAX_DRAWN_LINE_BYTES)
            && text.get(span.clone()).is_some()
        {
            diagnostic = diagnostic.with_label(LabeledSpan::underline(span));
        }
        let report = Report::new(diagnostic).with_source_code(NamedSource::new(name, text.to_owned()));
        message.push('\n');
        // Writing to a string fails only on a span outside the text, which was ruled out.
        _ = handler.render_report(&mut message, report.as_ref());
    }
    anyhow!("{}", message.trim_end())
}
