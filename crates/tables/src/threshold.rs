//! Alarms for readings that leave their band, and for keys that fall silent.

use std::time::Duration;

use compact_str::CompactString;
use ebbway_engine::{Record, RowContext, RowStage, episode::Detector};
use ebbway_records::{Timestamp, Value};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::query::FAR_AHEAD;

/// While an alarm is on, the key looks whether the input has ended: after this, and then ever less often.
pub(crate) const FIRST_LOOK: Duration = Duration::from_secs(5);

struct Band {
    /// The hash of its name.
    identity: u64,
    spec: ebbway_crds::Band,
    column: usize,
}

pub(crate) struct Threshold {
    /// Those for every row, and those for each kind of reading, which is in the first column.
    for_all: Vec<Band>,
    by_kind: HashMap<CompactString, Vec<Band>>,
    silence: Option<Duration>,
    /// How long the stages before may go on giving rows after the end of the input.
    pub trailing: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
struct Breach {
    band: CompactString,
    is_high: bool,
    value: f64,
}

#[derive(Serialize, Deserialize)]
struct Watch {
    identity: u64,
    /// The time of its last reading, and the latest that the clock has borne out.
    last: Timestamp,
    latest: Timestamp,
    /// Its peaks are distances in the direction of the breach.
    detector: Detector<Breach>,
    /// The alarms that have started at `started`, as times can repeat.
    started: Timestamp,
    starts: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Alarms {
    /// By identity.
    watches: Vec<Watch>,
    /// When the key was last heard, by its own clock and by the stream's.
    heard: Option<(Timestamp, Timestamp)>,
    leap: Option<Timestamp>,
    is_silent: bool,
    deadline: Option<Timestamp>,
    #[serde(skip)]
    knows_the_bands: bool,
}

impl Threshold {
    /// Also returns the columns that it reads, each with the setting that names it.
    pub fn new(spec: &ebbway_crds::Threshold) -> (Self, Vec<(String, String)>) {
        let mut columns = Vec::from_iter(spec.kind_field.clone().map(|field| ("kindField".into(), field)));
        let (mut for_all, mut by_kind) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for (index, band) in spec.bands.iter().enumerate() {
            let column = columns.iter().position(|(_, field)| *field == band.field).unwrap_or(columns.len());
            columns.extend(
                (column == columns.len()).then(|| (format!("bands[{index}].field"), band.field.clone())),
            );
            let bands =
                band.kind.as_ref().map_or(&mut for_all, |kind| by_kind.entry(kind.into()).or_default());
            bands.push(Band { identity: xxh3_64(band.name().as_bytes()), spec: band.clone(), column });
        }
        (
            Self {
                for_all,
                by_kind,
                silence: spec.silence.map(|silence| silence.0),
                trailing: Duration::ZERO,
            },
            columns,
        )
    }

    fn fall_silent(
        &self,
        alarms: &mut Alarms,
        since: Timestamp,
        silence: Duration,
        context: &mut RowContext,
    ) {
        alarms.watches.iter_mut().for_each(|watch| watch.end(watch.last, Some("silence"), context));
        context.emit("silence.start", since + silence).with_text("since", &since.to_string());
        alarms.is_silent = true;
    }

    fn hear(&self, alarms: &mut Alarms, time: Timestamp, context: &mut RowContext) {
        let (now, known) = (context.now(), alarms.heard.map_or(Timestamp::MIN, |(since, _)| since));
        // A leap counts only once the next reading bears it out.
        match alarms.leap.take().filter(|&leap| leap <= time) {
            Some(leap) => self.hear_at(alarms, leap, context),
            None if time > now.max(known) + FAR_AHEAD => {
                alarms.leap = Some(time);
                alarms.heard.iter_mut().for_each(|(_, heard_at)| *heard_at = now.max(*heard_at));
                return;
            }
            None => {}
        }
        self.hear_at(alarms, time, context);
    }

    fn hear_at(&self, alarms: &mut Alarms, mut time: Timestamp, context: &mut RowContext) {
        if let Some(((since, _), silence)) = alarms.heard.zip(self.silence) {
            // If no timer has noticed a silence, the reading that ends it does.
            if !alarms.is_silent && time > since + silence {
                self.fall_silent(alarms, since, silence, context);
            }
            if std::mem::take(&mut alarms.is_silent) {
                time = time.max(since + silence);
                context
                    .emit("silence.end", time)
                    .numbered(since.0 as u64)
                    .with_number("duration", time.seconds_since(since));
            } else if since <= context.now() {
                time = time.max(since);
            }
        }
        alarms.heard = Some((time, time.max(context.now())));
    }

    fn set_deadline(&self, alarms: &mut Alarms, now: Timestamp) {
        let heard_at = alarms.heard.map_or(now, |(_, heard_at)| heard_at);
        let silence = self
            .silence
            .filter(|_| alarms.heard.is_some() && !alarms.is_silent)
            .map(|silence| heard_at + silence);
        let is_on = alarms.watches.iter().any(|watch| watch.detector.is_open());
        let look = is_on.then(|| {
            (now + FIRST_LOOK).max(Timestamp(now.0.saturating_add(now.0.saturating_sub(heard_at.0))))
        });
        alarms.deadline = silence.into_iter().chain(look).min();
    }
}

impl Band {
    fn read(&self, watches: &mut Vec<Watch>, record: &Record, context: &mut RowContext) {
        let value = match record.get(self.column) {
            Value::Text(text) => text.trim().parse().ok().filter(|value: &f64| value.is_finite()),
            other => other.number(),
        };
        let (Some(value), time, ebbway_crds::Band { min, max, hysteresis, min_duration, .. }) =
            (value, record.time, &self.spec)
        else {
            return;
        };
        let place =
            watches.binary_search_by_key(&self.identity, |watch| watch.identity).unwrap_or_else(|place| {
                let (identity, detector, never) = (self.identity, Detector::default(), Timestamp::MIN);
                watches.insert(
                    place,
                    Watch { identity, last: never, latest: never, detector, started: never, starts: 0 },
                );
                place
            });
        let watch = &mut watches[place];
        if time < watch.latest.min(context.now()) {
            return context.report_late();
        }
        if time < watch.last {
            // That reading was dated ahead.
            watch.end(watch.last, None, context);
        }
        (watch.last, watch.latest) = (time, time.min(context.now()));

        // Hysteresis only holds an alarm that has started.
        let held = watch.detector.announced().map(|episode| episode.start.is_high);
        let margin = |is_high| if held == Some(is_high) { *hysteresis } else { 0.0 };
        let above = max.filter(|max| value > max - margin(true)).map(|max| (true, max));
        let breach = above.or(min.filter(|min| value < min + margin(false)).map(|min| (false, min)));
        if breach.map(|(is_high, _)| is_high) != watch.detector.start().map(|start| start.is_high) {
            watch.end(time, None, context);
        }
        let Some((is_high, limit)) = breach else { return };
        let start = Breach { band: self.spec.name().into(), is_high, value };
        if let Some(episode) =
            watch.detector.breach(time, if is_high { value } else { -value }, start, min_duration.0)
        {
            watch.starts = if std::mem::replace(&mut watch.started, episode.since) == episode.since {
                watch.starts + 1
            } else {
                0
            };
            let event = context
                .emit("threshold.start", episode.since)
                .about("band", self.spec.name())
                .numbered(watch.starts);
            event
                .with_text("side", side(is_high))
                .with_number("limit", limit)
                .with("value", Value::Real(episode.start.value));
        }
    }
}

fn side(is_high: bool) -> &'static str {
    if is_high { "high" } else { "low" }
}

impl Watch {
    fn end(&mut self, time: Timestamp, reason: Option<&str>, context: &mut RowContext) {
        let Some(episode) = self.detector.end() else { return };
        let Breach { band, is_high, .. } = &episode.start;
        let event = context
            .emit("threshold.end", time)
            .about("band", band)
            .numbered(episode.since.0 as u64)
            .numbered(self.starts);
        event.with_text("side", side(*is_high)).with_number("duration", time.seconds_since(episode.since));
        event.with("peak", Value::Real(if *is_high { episode.peak } else { -episode.peak }));
        reason.map(|reason| event.with_text("reason", reason));
    }
}

impl RowStage for Threshold {
    const KIND: &'static str = "threshold";
    type State = Alarms;

    fn on_row(&self, alarms: &mut Alarms, record: &Record, context: &mut RowContext) {
        if !std::mem::replace(&mut alarms.knows_the_bands, true) {
            alarms.watches.retain_mut(|watch| {
                let is_known = self
                    .by_kind
                    .values()
                    .flatten()
                    .chain(&self.for_all)
                    .any(|band| band.identity == watch.identity);
                if !is_known {
                    watch.end(record.time.max(watch.last), Some("bandRemoved"), context);
                }
                is_known
            });
        }
        self.hear(alarms, record.claim, context);
        let of_its_kind =
            (!self.by_kind.is_empty()).then(|| self.by_kind.get(&*ebbway_sql::text(record.get(0)))).flatten();
        self.for_all
            .iter()
            .chain(of_its_kind.into_iter().flatten())
            .for_each(|band| band.read(&mut alarms.watches, record, context));
        self.set_deadline(alarms, context.now());
    }

    fn deadline(&self, alarms: &Alarms) -> Option<Timestamp> {
        alarms.deadline
    }

    fn on_deadline(&self, alarms: &mut Alarms, context: &mut RowContext) {
        let now = context.now();
        match (context.ended_at(), alarms.heard.zip(self.silence)) {
            // The end of the input is no silence of its keys.
            (Some(ended_at), _) if now >= ended_at + self.trailing => {
                alarms
                    .watches
                    .iter_mut()
                    .for_each(|watch| watch.end(watch.last, Some("endOfInput"), context));
                alarms.deadline = None;
            }
            (Some(ended_at), _) => alarms.deadline = Some(ended_at + self.trailing),
            (None, silence) => {
                if let Some(((since, _), silence)) =
                    silence.filter(|&((_, heard_at), silence)| !alarms.is_silent && now >= heard_at + silence)
                {
                    self.fall_silent(alarms, since, silence, context);
                }
                self.set_deadline(alarms, now);
            }
        }
    }

    fn on_remove(&self, alarms: &mut Alarms, context: &mut RowContext) {
        std::mem::take(alarms)
            .watches
            .iter_mut()
            .for_each(|watch| watch.end(watch.last, Some("keyRemoved"), context));
    }

    fn is_spent(&self, alarms: &Alarms) -> bool {
        alarms.deadline.is_none() && !alarms.is_silent
    }

    fn describe(&self, alarms: &Alarms) -> serde_json::Value {
        let on = alarms.watches.iter().filter_map(|watch| watch.detector.announced());
        let on = on.map(|it| serde_json::json!({"band": it.start.band, "side": side(it.start.is_high), "since": it.since.to_string()}));
        let shown = |(since, _): (Timestamp, _)| serde_json::json!({"alarms": on.collect::<Vec<_>>(), "silentSince": alarms.is_silent.then(|| since.to_string())});
        alarms.heard.map(shown).unwrap_or_default()
    }

    fn heap_bytes(&self, alarms: &Alarms) -> usize {
        alarms.watches.iter().map(|watch| size_of_val(watch) + watch.detector.heap_bytes()).sum()
    }
}
