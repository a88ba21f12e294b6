use std::time::{Duration, Instant};

use ebbway_files::{Phase, Progress};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text;

/// A run that is over sooner shows no bar.
const DELAY: Duration = Duration::from_millis(300);
const STEPS: u64 = 1000;

/// The progress bar on standard error. It draws nothing unless that is a terminal.
pub struct Bar {
    created: Instant,
    shown: Option<(Phase, ProgressBar)>,
}

impl Bar {
    pub fn new() -> Self {
        Self { created: Instant::now(), shown: None }
    }

    pub fn show(&mut self, progress: &Progress, rows: u64) {
        if self.created.elapsed() < DELAY {
            return;
        }
        let (phase, share) = progress.get();
        self.shown.take_if(|(shown, _)| *shown != phase);
        let (_, bar) = self.shown.get_or_insert_with(|| {
            let template =
                if share.is_some() { "{msg} {wide_bar} {percent}%, {eta} left" } else { "{spinner} {msg}" };
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            (phase, ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear))
        });
        if !bar.is_hidden() {
            bar.set_position((share.unwrap_or(0.0) * STEPS as f64) as u64);
            bar.set_message(match phase {
                Phase::CheckingOrder => "checking the order".into(),
                Phase::Sorting => "sorting".into(),
                Phase::Reading => text::count(rows, "record"),
            });
        }
    }

    /// Takes the bar off the screen while `write` writes there.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.shown {
            Some((_, bar)) => bar.suspend(write),
            None => write(),
        }
    }
}
