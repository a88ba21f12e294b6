//! Positions and alerts as they happen. They are gathered and spelled out once, and each client only picks its own.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    body::Body,
    extract::Query,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use ebbway_geo::Point;
use ebbway_history::Entry;
use ebbway_records::Fix;
use ebbway_sdo::Key;
use foldhash::HashMap;
use futures::StreamExt;
use serde::Deserialize;
use tokio::sync::broadcast::{self, error::RecvError};
use utoipa::IntoParams;

use super::{
    State,
    reply::{Bounds, Failure, Problem, Reply},
};
use crate::service::lock;

const PERIOD: Duration = Duration::from_millis(250);
const MAX_CLIENTS: usize = 1000;
/// In one period. Past it, clients are told of a gap.
const MAX_ALERTS: usize = 10_000;
/// A client that is further behind is told so too.
const PERIODS_BEHIND: usize = 16;
/// Proxies close a connection that is silent.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const GAP: &str = "event: gap\ndata: {}\n\n";

#[derive(Default)]
struct Gathered {
    positions: HashMap<Key, Fix>,
    alerts: Vec<String>,
    has_a_gap: bool,
}

/// Each with its JSON.
struct Bulletin {
    positions: Vec<(Key, Point, String)>,
    alerts: Vec<(Key, String)>,
    has_a_gap: bool,
}

pub struct Feed {
    gathered: Mutex<Gathered>,
    bulletins: broadcast::Sender<Arc<Bulletin>>,
}

impl Feed {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { gathered: Mutex::default(), bulletins: broadcast::Sender::new(PERIODS_BEHIND) })
    }

    pub fn is_heard(&self) -> bool {
        self.bulletins.receiver_count() > 0
    }

    pub fn add(&self, entries: &[Entry]) {
        let mut gathered = lock(&self.gathered);
        for entry in entries.iter().take_while(|_| self.is_heard()) {
            match entry {
                Entry::Fixes { fixes, .. } => gathered.positions.extend(
                    fixes.iter().filter(|kept| !kept.is_late).map(|kept| (kept.key.clone(), kept.fix)),
                ),
                Entry::Event { is_row: false, json, .. } if gathered.alerts.len() < MAX_ALERTS => {
                    gathered.alerts.push(json.clone())
                }
                Entry::Event { is_row: false, .. } => gathered.has_a_gap = true,
                Entry::Forget { key, .. } => _ = gathered.positions.remove(key),
                Entry::Event { .. } | Entry::Plate { .. } => {}
            }
        }
    }

    pub fn note_a_gap(&self) {
        lock(&self.gathered).has_a_gap = true;
    }

    pub(super) async fn keep_up(self: Arc<Self>) {
        #[derive(Default, Deserialize)]
        struct Keyed {
            key: Key,
        }
        let position = |(key, Fix { time, point, speed_kmh, .. }): (Key, Fix)| {
            let json =
                serde_json::to_string(&(&key, time.0.div_euclid(1000), point.lat, point.lon, speed_kmh))
                    .unwrap_or_default();
            (key, point, json)
        };
        loop {
            tokio::time::sleep(PERIOD).await;
            let Gathered { positions, alerts, has_a_gap } = std::mem::take(&mut *lock(&self.gathered));
            let alerts = alerts
                .into_iter()
                .map(|json| (serde_json::from_str::<Keyed>(&json).unwrap_or_default().key, json));
            _ = self.bulletins.send(Arc::new(Bulletin {
                positions: positions.into_iter().map(position).collect(),
                alerts: alerts.collect(),
                has_a_gap,
            }));
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only the positions in this area, as `west,south,east,north`.
    #[param(value_type = Option<String>)]
    bbox: Option<Bounds>,
    /// Only the positions and alerts of this key.
    key: Option<String>,
}

impl Filter {
    fn pick(&self, Bulletin { positions, alerts, has_a_gap }: &Bulletin) -> String {
        let is_wanted = |key: &Key| self.key.as_ref().is_none_or(|wanted| key == wanted);
        let positions = positions.iter().filter(|(key, point, _)| {
            is_wanted(key) && self.bbox.is_none_or(|bounds| bounds.0.contains(*point))
        });
        let mut text = String::from(if *has_a_gap { GAP } else { "" });
        add_event(&mut text, "positions", positions.map(|(.., json)| json));
        add_event(&mut text, "alerts", alerts.iter().filter(|(key, _)| is_wanted(key)).map(|(_, json)| json));
        text
    }
}

/// JSON as we write it has no line breaks.
fn add_event<'a>(text: &mut String, name: &str, mut items: impl Iterator<Item = &'a String>) {
    if let Some(first) = items.next() {
        text.extend(["event: ", name, "\ndata: [", first]);
        items.for_each(|item| text.extend([",", item]));
        text.push_str("]\n\n");
    }
}

/// Streams positions and alerts, as server-sent events
///
/// `positions` is an array of `[key, milliseconds since 1970, lat, lon, speed]`, with each vehicle's latest. `alerts` is an
/// array of events, in which an id may repeat. `gap` says that some were missed.
#[utoipa::path(
    get, path = "/stream", operation_id = "stream", params(Filter),
    responses((status = OK, content_type = "text/event-stream", body = String), (status = TOO_MANY_REQUESTS, body = Problem))
)]
pub async fn stream(api: State, Query(filter): Query<Filter>) -> Reply<Response> {
    if api.feed.bulletins.receiver_count() >= MAX_CLIENTS {
        return Err(Failure::new(
            StatusCode::TOO_MANY_REQUESTS,
            format_args!("there are {MAX_CLIENTS} streams already"),
        ));
    }
    let filter = Filter { key: filter.key.map(|key| api.any_key(&key)), ..filter };
    let texts =
        futures::stream::unfold((api.feed.bulletins.subscribe(), filter), async |(mut bulletins, filter)| {
            let (started, mut text) = (tokio::time::Instant::now(), String::new());
            while text.is_empty() {
                text = match bulletins.recv().await {
                    Ok(bulletin) => filter.pick(&bulletin),
                    Err(RecvError::Lagged(_)) => GAP.into(),
                    Err(RecvError::Closed) => return None,
                };
                if started.elapsed() > KEEP_ALIVE {
                    text += ":\n\n";
                }
            }
            Some((text, (bulletins, filter)))
        });
    let body = Body::from_stream(
        futures::stream::iter(["retry: 1000\n\n".to_owned()]).chain(texts).map(Ok::<_, Infallible>),
    );
    Ok(([(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")], body)
        .into_response())
}
