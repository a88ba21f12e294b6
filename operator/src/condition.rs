//! Conditions, and the Events that announce them.

use ebbway_crds::{Condition, Truth};
use kube::{
    ResourceExt,
    runtime::events::{Event, EventType},
};
use tracing::{info, warn};

use crate::cluster::{Cluster, Kind};

pub const ACCEPTED: &str = "Accepted";
pub const READY: &str = "Ready";
pub const TARGET_MET: &str = "TargetMet";
/// The most that an Event takes.
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub status: Truth,
    pub reason: &'static str,
    pub message: String,
}

impl Finding {
    pub fn new(status: Truth, reason: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { status, reason, message }
    }

    pub fn of_problems(problems: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::new(
            Truth::False,
            "InvalidSpec",
            Vec::from_iter(problems.into_iter().map(|problem| problem.to_string())).join("; "),
        )
    }

    pub fn into_condition(self, kind: &str, generation: i64, before: &[Condition]) -> Condition {
        let since = find(before, kind)
            .filter(|before| before.status == self.status)
            .map(|before| before.last_transition_time.clone());
        Condition {
            kind: kind.into(),
            status: self.status,
            reason: self.reason.into(),
            message: self.message,
            observed_generation: generation,
            last_transition_time: since.unwrap_or_else(|| format!("{:.0}", jiff::Timestamp::now())),
        }
    }
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

/// Publishes an Event if the condition is news.
pub async fn announce(cluster: &Cluster, object: &impl Kind, condition: &Condition, before: &[Condition]) {
    let Condition { kind, status, reason, message, observed_generation, .. } = condition;
    let is_failure = *status == Truth::False;
    let is_known = |before: &Condition| {
        before.reason == *reason && (!is_failure || before.observed_generation == *observed_generation)
    };
    if find(before, kind).is_some_and(is_known) {
        return;
    }
    let place = format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any());
    info!("{place}: {kind} is {status:?}: {message:?}");
    let type_ = if is_failure { EventType::Warning } else { EventType::Normal };
    // Events with the same action and reason are folded into the first, whose message would stay.
    let action = format!("{kind}/{observed_generation}");
    let event = Event { type_, reason: reason.clone(), note: Some(message.clone()), action, secondary: None };
    if let Err(error) = cluster.events.publish(&event, &object.object_ref(&())).await {
        warn!("{place}: cannot publish an event: {error}");
    }
}
