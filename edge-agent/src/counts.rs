//! What the agent counts, and its text for Prometheus.

use std::{cell::RefCell, collections::BTreeMap, fmt::Write};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    name: &'static str,
    label: &'static str,
    help: &'static str,
}

const fn metric(name: &'static str, label: &'static str, help: &'static str) -> Metric {
    Metric { name, label, help }
}

pub const RECEIVED_BYTES: Metric =
    metric("received_bytes_total", "source", "Bytes of the messages that have come");
pub const DROPPED: Metric =
    metric("dropped_messages_total", "source", "Messages that could not wait while the spool was full");
pub const INPUT_UP: Metric = metric("input_up", "source", "Whether the input is connected or listening");
pub const RECORDS: Metric = metric("records_total", "outcome", "Records, by what became of them");
pub const EVENTS: Metric = metric("events_total", "stage", "Events of each stage");
pub const FORWARDED: Metric = metric("forwarded_events_total", "", "Events that Kafka has confirmed");
pub const FORWARDED_BYTES: Metric = metric("forwarded_bytes_total", "", "Their bytes, before compression");
pub const LOST: Metric = metric("lost_total", "reason", "Events, and batches of input, that are lost");
pub const BACKLOG: Metric = metric("backlog_events", "", "Events that are waiting for Kafka");
pub const SPOOL_BYTES: Metric = metric("spool_bytes", "", "The size of the spool");
pub const SPOOL_FULL: Metric = metric("spool_full", "", "Whether the spool or its disk is full");
pub const RELOADS: Metric = metric("reloads_total", "outcome", "Reloads of the topology");

#[derive(Default)]
pub struct Counts(RefCell<BTreeMap<Metric, BTreeMap<String, u64>>>);

impl Counts {
    fn change(&self, metric: Metric, label: &str, change: impl FnOnce(u64) -> u64) -> u64 {
        let mut all = self.0.borrow_mut();
        let series = all.entry(metric).or_default();
        let value = if let Some(value) = series.get_mut(label) {
            value
        } else {
            series.entry(label.into()).or_default()
        };
        std::mem::replace(value, change(*value))
    }

    pub fn add(&self, metric: Metric, label: &str, count: u64) {
        self.change(metric, label, |value| value + count);
    }

    /// Returns the value from before.
    pub fn set(&self, metric: Metric, label: &str, value: u64) -> u64 {
        self.change(metric, label, |_| value)
    }

    pub fn get(&self, metric: Metric, label: &str) -> Option<u64> {
        self.0.borrow().get(&metric)?.get(label).copied()
    }

    pub fn values(&self, metric: Metric) -> Vec<u64> {
        self.0.borrow().get(&metric).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    /// Forgets the series of stages or sources that are gone.
    pub fn retain(&self, metric: Metric, is_kept: impl Fn(&str) -> bool) {
        self.0.borrow_mut().entry(metric).or_default().retain(|label, _| is_kept(label));
    }

    /// Labels are names from the spec, which have nothing to escape.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (Metric { name, label, help }, series) in self.0.borrow().iter() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            _ = writeln!(text, "# HELP ebbway_edge_{name} {help}\n# TYPE ebbway_edge_{name} {kind}");
            for (of, value) in series {
                let labels = if label.is_empty() { String::new() } else { format!("{{{label}=\"{of}\"}}") };
                _ = writeln!(text, "ebbway_edge_{name}{labels} {value}");
            }
        }
        text
    }
}
