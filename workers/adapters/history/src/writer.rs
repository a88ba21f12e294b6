//! Turns entries into rows.
//!
//! A writer that reads a log keeps two offsets with the rows. `written` moves with every transaction, and shows a
//! database that has rolled back. `settled` moves when `vehicles` is brought up to date, which costs too much to do each
//! time, and is where a successor starts.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use compact_str::CompactString;
use ebbway_engine::KeptFix;
use ebbway_records::Fix;
use foldhash::HashMap;

use crate::{
    Entry, Error, Event, History,
    database::{Cell, Database, Step, Table},
    entry::storable,
    queries::letters,
};

const FIXES: Table =
    Table { name: "fixes", columns: "time, lat, lon, speed, key, source", on_conflict: "DO NOTHING" };
const EVENTS: Table = Table {
    name: "events",
    columns: "time, lat, lon, id, stage, type, key, details",
    on_conflict: "DO NOTHING",
};
const RESULTS: Table = Table { name: "results", ..EVENTS };
/// A time in the future must not keep a vehicle where it is.
const LATEST: Table = Table {
    name: "vehicles",
    columns: "key, time, lat, lon, speed",
    on_conflict: "(key) DO UPDATE SET time = excluded.time, lat = excluded.lat, lon = excluded.lon, speed = excluded.speed
        WHERE vehicles.time IS NULL OR vehicles.time <= excluded.time OR vehicles.time > now()",
};
const PLATES: Table = Table {
    name: "vehicles",
    columns: "key, plate, plate_from, plate_letters",
    on_conflict: "(key) DO UPDATE SET plate = excluded.plate, plate_from = excluded.plate_from, plate_letters = excluded.plate_letters
        WHERE excluded.plate_from = 'user' OR excluded.plate IS NOT NULL AND coalesce(vehicles.plate_from, '') <> 'user'",
};
/// A plate from a user stays, as it may be that of a new enrolment.
const FORGET: [&str; 5] = [
    "DELETE FROM fixes WHERE key = $1",
    "DELETE FROM events WHERE substr(key, 1, 256) = substr($1, 1, 256) AND key = $1 AND replace($2, ' ' || stage || ' ', '') = $2",
    "DELETE FROM results WHERE substr(key, 1, 256) = substr($1, 1, 256) AND key = $1 AND replace($2, ' ' || stage || ' ', '') = $2",
    "DELETE FROM vehicles WHERE key = $1 AND coalesce(plate_from, '') <> 'user'",
    "UPDATE vehicles SET time = NULL, lat = NULL, lon = NULL, speed = NULL WHERE key = $1",
];
/// Settling takes at most one part in so many of the time.
const WORK_PER_SETTLING: u32 = 20;

/// What one transaction will store.
#[derive(Default)]
pub struct Rows {
    fixes: Vec<(CompactString, Vec<KeptFix>)>,
    events: Vec<Event>,
    plates: BTreeMap<CompactString, String>,
    /// They are deleted first.
    forgotten: Vec<(CompactString, Vec<String>)>,
    count: usize,
}

impl Rows {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn add(&mut self, entry: Entry) {
        self.count += if let Entry::Fixes { fixes, .. } = &entry { fixes.len() } else { 1 };
        match entry {
            Entry::Fixes { source, fixes } => self.fixes.push((source, fixes)),
            Entry::Event { time, json, .. } => self.events.extend(Event::parse(time, &json)),
            Entry::Plate { key, plate } => _ = self.plates.insert(key, plate),
            Entry::Forget { key, spared } => {
                self.fixes.iter_mut().for_each(|(_, fixes)| fixes.retain(|fix| fix.key != key));
                self.events.retain(|event| {
                    event.key.as_deref() != Some(&storable(&key)) || spared.contains(&event.stage)
                });
                self.plates.remove(&key);
                self.forgotten.push((key, spared));
            }
        }
    }

    /// Each vehicle's together, so that its page of the index is found once.
    fn fixes(&self, are_late: bool) -> Step<'_> {
        let all = self.fixes.iter().flat_map(|(source, fixes)| fixes.iter().map(move |kept| (source, kept)));
        let mut wanted = Vec::from_iter(all.filter(|(_, kept)| kept.is_late == are_late));
        wanted.sort_by_key(|(_, kept)| &kept.key);
        let mut cells = Vec::with_capacity(wanted.len() * FIXES.width());
        for (source, KeptFix { key, fix, .. }) in wanted {
            cells.extend(fix_cells(fix).into_iter().chain([key.as_str().into(), source.as_str().into()]));
        }
        Step::Insert { table: &FIXES, cells, are_new: !are_late }
    }

    fn events(&self, table: &'static Table) -> Step<'_> {
        let wanted = self.events.iter().filter(|event| (event.kind == "row") == (table.name == RESULTS.name));
        let cells = wanted.flat_map(|Event { id, time, stage, kind, key, point, details }| {
            let [lat, lon] = [point.map(|point| point.lat), point.map(|point| point.lon)].map(Cell::from);
            [
                (*time).into(),
                lat,
                lon,
                id.as_str().into(),
                stage.as_str().into(),
                kind.as_str().into(),
                key.as_deref().into(),
                Cell::Json(details),
            ]
        });
        Step::Insert { table, cells: cells.collect(), are_new: true }
    }

    fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        let plates =
            plates(self.plates.iter().map(|(key, plate)| (key.as_str(), Some(plate.as_str()))), "terminal");
        let inserts =
            [self.fixes(false), self.fixes(true), self.events(&EVENTS), self.events(&RESULTS), plates];
        self.forgotten.iter().flat_map(|(key, spared)| forget(key, spared)).chain(inserts)
    }
}

fn fix_cells(fix: &Fix) -> [Cell<'static>; 4] {
    [fix.time.into(), fix.point.lat.into(), fix.point.lon.into(), fix.speed_kmh.into()]
}

fn forget<'a>(key: &'a str, spared: &[String]) -> [Step<'a>; 5] {
    let spared = || format!(" {} ", spared.join(" ")).into();
    FORGET.map(|sql| {
        Step::Execute(sql, [key.into()].into_iter().chain(sql.contains("$2").then(spared)).collect())
    })
}

fn plates<'a>(plates: impl Iterator<Item = (&'a str, Option<&'a str>)>, from: &'static str) -> Step<'a> {
    let plates = BTreeMap::from_iter(plates.map(|(key, plate)| (storable(key), plate)));
    let cells = plates.into_iter().flat_map(|(key, plate)| {
        let shown = plate.filter(|plate| !plate.is_empty());
        [Cell::Text(key), shown.into(), plate.map(|_| from).into(), shown.map(letters).into()]
    });
    Step::Insert { table: &PLATES, cells: cells.collect(), are_new: false }
}

pub struct Writer {
    history: History,
    /// The name of its log, and the offset that has been written up to.
    log: Option<(String, i64)>,
    /// What `vehicles` has yet to be told.
    latest: HashMap<CompactString, Fix>,
    due_at: Instant,
}

impl History {
    /// For entries that come from no log.
    pub fn writer(&self) -> Writer {
        Writer { history: self.clone(), log: None, latest: HashMap::default(), due_at: Instant::now() }
    }

    /// Also returns the offset to read `log` from, which is 0 for a new one.
    pub async fn writer_of(&self, log: &str) -> Result<(Writer, i64), Error> {
        let sql = "INSERT INTO offsets VALUES ($1, 0, 0) ON CONFLICT (log) DO UPDATE SET written = offsets.settled RETURNING CAST(settled AS float8)";
        let offset = self
            .0
            .query(sql, vec![log.to_owned().into()], |row| row.real(0))
            .await?
            .pop()
            .flatten()
            .unwrap_or(0.0) as i64;
        Ok((Writer { log: Some((log.into(), offset)), ..self.writer() }, offset))
    }

    /// For when the logs whose names start with this have been deleted.
    pub async fn forget_logs(&self, start: &str) -> Result<(), Error> {
        self.0
            .write(&[Step::Execute("DELETE FROM offsets WHERE starts_with(log, $1)", vec![start.into()])])
            .await
    }

    /// Makes vehicles known. A plate from here, even an empty one, holds against one from a terminal.
    pub async fn name<'a>(
        &self,
        vehicles: impl Iterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<(), Error> {
        self.0.write(&[plates(vehicles, "user")]).await
    }

    /// Deletes all of a vehicle. The keys of the `spared` stages are not those of vehicles.
    pub async fn remove(&self, key: &str, spared: &[String]) -> Result<(), Error> {
        let last = Step::Execute("DELETE FROM vehicles WHERE key = $1", vec![key.into()]);
        self.0.write(&Vec::from_iter(forget(key, spared).into_iter().chain([last]))).await?;
        if let Database::Sqlite(sqlite) = &self.0 { sqlite.empty_log() } else { Ok(()) }
    }
}

impl Writer {
    /// Stores rows, which end at `offset` if there is a log. After an error, make a new writer.
    pub async fn write(&mut self, rows: &Rows, offset: i64) -> Result<(), Error> {
        let mut steps = Vec::from_iter(
            self.advance("UPDATE offsets SET written = $3 WHERE log = $1 AND written = $2", offset),
        );
        steps.extend(rows.steps());
        self.history.0.write(&steps).await?;
        rows.forgotten.iter().for_each(|(key, _)| _ = self.latest.remove(storable(key).as_ref()));
        let now = crate::now();
        for KeptFix { key, fix, .. } in
            rows.fixes.iter().flat_map(|(_, fixes)| fixes).filter(|kept| !kept.is_late)
        {
            let latest = self.latest.entry(storable(key).into()).or_insert(*fix);
            if latest.time < fix.time || latest.time > now {
                *latest = *fix;
            }
        }
        Ok(())
    }

    /// How long `settle` should wait, so as not to slow a backlog.
    pub fn patience(&self) -> Duration {
        self.due_at.saturating_duration_since(Instant::now())
    }

    pub async fn settle(&mut self) -> Result<(), Error> {
        let (started, offset) = (Instant::now(), self.log.as_ref().map_or(0, |(_, offset)| *offset));
        let mut steps = Vec::from_iter(
            self.advance("UPDATE offsets SET settled = $3 WHERE log = $1 AND written = $2", offset),
        );
        let mut latest = Vec::from_iter(&self.latest);
        latest.sort_unstable_by_key(|(key, _)| *key);
        let cells =
            latest.into_iter().flat_map(|(key, fix)| [key.as_str().into()].into_iter().chain(fix_cells(fix)));
        steps.push(Step::Insert { table: &LATEST, cells: cells.collect(), are_new: false });
        self.history.0.write(&steps).await?;
        self.latest.clear();
        self.due_at = Instant::now() + (started.elapsed() * WORK_PER_SETTLING).min(Duration::from_secs(10));
        Ok(())
    }

    fn advance(&mut self, sql: &'static str, offset: i64) -> Option<Step<'static>> {
        let (log, written) = self.log.as_mut()?;
        Some(Step::Require(
            sql,
            vec![
                log.clone().into(),
                Cell::Integer(std::mem::replace(written, offset)),
                Cell::Integer(offset),
            ],
        ))
    }
}
