//! Loads a topology's file, and shows its mistakes in their place.

use std::{
    io::{self, IsTerminal, Read},
    path::Path,
};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Context, Result, anyhow};
use ebbway_crds::{MAX_MANIFEST_BYTES, Manifest, Mistake, Problem};
use ebbway_tables::{Customs, Plan, SourceFacts, Surroundings};

use crate::text;

const MAX_MISTAKES_SHOWN: usize = 20;
/// A line past this length, such as a whole file of JSON, is named and not drawn.
const MAX_DRAWN_LINE_BYTES: usize = 400;

pub struct TopologyFile {
    pub manifest: Manifest,
    /// The plan as far as it can be made before any input is seen.
    pub outline: Plan,
    pub customs: Customs,
    name: String,
    text: String,
}

impl TopologyFile {
    pub fn load(path: &Path, customs: &Customs) -> Result<Self> {
        let (name, mut text) = (path.display().to_string(), String::new());
        text::open(path)
            .and_then(|file| file.take(MAX_MANIFEST_BYTES as u64 + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {name}"))?;
        let manifest = Manifest::parse(&text).map_err(|mistakes| explain(&name, &text, mistakes))?;
        if manifest.ignores_a_policy {
            text::tell("note: the SdoPolicy in this file is not used, as `spec.sdoPolicy` does not name it");
        }
        let outline = Plan::check(&manifest.topology, customs)
            .map_err(|problem| explain(&name, &text, vec![manifest.locate(problem)]))?;
        Ok(Self { manifest, outline, customs: customs.clone(), name, text })
    }

    /// `sources` has the facts of each source.
    pub fn plan(&self, sources: &[SourceFacts], runs_to_an_end: bool) -> Result<Plan, Problem> {
        Plan::new(&self.manifest.topology, sources, Surroundings { customs: &self.customs, runs_to_an_end })
    }

    pub fn refuse(&self, problems: impl IntoIterator<Item = Problem>) -> anyhow::Error {
        explain(
            &self.name,
            &self.text,
            problems.into_iter().map(|problem| self.manifest.locate(problem)).collect(),
        )
    }
}

fn explain(name: &str, text: &str, mistakes: Vec<Mistake>) -> anyhow::Error {
    let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let renderer =
        if is_coloured { Renderer::styled() } else { Renderer::plain() }.term_width(2 * MAX_DRAWN_LINE_BYTES);
    let mut message = format!("{name} has {}\n", text::count(mistakes.len() as u64, "mistake"));
    for Mistake { problem, span } in mistakes.into_iter().take(MAX_MISTAKES_SHOWN) {
        let line = line_of(text, span.start);
        let place = if problem.path.is_empty() {
            format!("line {line}")
        } else {
            format!("line {line}, {}", problem.path)
        };
        let (name, text, span, place) = match problem.excerpt.as_deref() {
            Some((sql, span)) => {
                let before = sql.get(..span.start).unwrap_or_default();
                let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
                (
                    "sql",
                    sql.as_str(),
                    span.clone(),
                    format!("{place}, at {}:{column}", line_of(sql, span.start)),
                )
            }
            None => (name, text, span, place),
        };
        let can_be_drawn = text.get(span.clone()).is_some()
            && text
                .lines()
                .take(line_of(text, span.end))
                .skip(line_of(text, span.start) - 1)
                .all(|line| line.len() <= MAX_DRAWN_LINE_BYTES);
        let snippet = Snippet::source(text).path(name).annotation(AnnotationKind::Primary.span(span));
        let report = Level::ERROR
            .primary_title(format!("{place}: {}", problem.message))
            .elements(can_be_drawn.then_some(snippet))
            .elements(problem.help.as_ref().map(|help| Level::HELP.message(help)));
        message += &format!("\n{}\n", renderer.render(&[report]));
    }
    anyhow!("{}", message.trim_end())
}

fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
