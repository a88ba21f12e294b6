//! Time windows that need the rows themselves: those of joins, and of queries without aggregates.
//!
//! Rows are stowed in blocks as they come, so that each is written once, and are in memory only to be evaluated.

use std::sync::Arc;

use ebbway_engine::{Record, RowContext, RowStage};
use ebbway_records::{Timestamp, Value};
use ebbway_sdo::Cause;
use ebbway_sql::Moment;
use serde::{Deserialize, Serialize};

use super::{FAR_AHEAD, Results, Role, Schedule, Windowed, append, encode, partials, results::Occasion, row};

const BLOCK: usize = 512;
/// What devices whose clocks are far ahead may make one object hold.
const MAX_BLOCKS_AHEAD: usize = 128;

pub(crate) struct Gather {
    pub query: Arc<Windowed>,
    /// Its windows close by its own rows, where those are behind the stream.
    pub follows_key: bool,
    pub is_forwarded: bool,
    pub results: Results,
}

/// A row, with its columns as [`pack`] writes them.
#[derive(Serialize, Deserialize)]
struct Kept<'a> {
    side: usize,
    moment: Moment,
    #[serde(with = "serde_bytes")]
    columns: &'a [u8],
}

/// Rows one after another, in their stored form.
#[derive(Default, Serialize, Deserialize)]
struct Rows {
    count: usize,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Rows {
    fn push(&mut self, row: &Kept) {
        append(row, &mut self.bytes);
        self.count += 1;
    }

    fn iter(&self) -> impl Iterator<Item = Kept<'_>> {
        read(&self.bytes)
    }
}

pub(crate) fn pack(record: &Record, bytes: &mut Vec<u8>) {
    record.columns().for_each(|value| append(value, bytes));
}

fn read<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        postcard::take_from_bytes(bytes).inspect(|(_, rest)| bytes = rest).map(|(item, _)| item).ok()
    })
}

#[derive(Serialize, Deserialize)]
struct Block {
    number: u64,
    /// The first window that needs it.
    first: i64,
    /// Only during an evaluation.
    #[serde(skip)]
    rows: Rows,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Gathered {
    recent: Rows,
    /// By number.
    blocks: Vec<Block>,
    next_number: u64,
    schedule: Schedule,
}

impl Gather {
    /// Those of `rows` that a window after `closed` needs.
    fn after<'a>(&self, closed: i64, rows: &'a Rows) -> impl Iterator<Item = Kept<'a>> + use<'a> {
        let start = self.query.start(self.query.end(closed + 1));
        rows.iter().filter(move |row| row.moment.0 >= start)
    }

    /// How many those are, and the first window that needs one.
    fn survey(&self, closed: i64, rows: &Rows) -> (usize, Option<i64>) {
        let (count, earliest) = self
            .after(closed, rows)
            .fold((0, Timestamp::MAX), |(count, earliest), row| (count + 1, earliest.min(row.moment.0)));
        (count, (count > 0).then(|| self.query.grid.windows(earliest.0).first.max(closed + 1)))
    }

    fn evaluate(&self, gathered: &Gathered, end: Timestamp, context: &mut RowContext) {
        let (query, select, start) = (&*self.query, &self.query.select, self.query.start(end));
        let all =
            gathered.blocks.iter().map(|block| &block.rows).chain([&gathered.recent]).flat_map(Rows::iter);
        let mut rows: Vec<_> = all.filter(|row| (start..end).contains(&row.moment.0)).collect();
        rows.sort_by_key(|row| row.moment);
        let values: Vec<Value> = rows.iter().flat_map(|row| read(row.columns)).collect();
        let (mut tables, mut rest) = (vec![Vec::new(); select.inputs.len()], &values[..]);
        for row in rows {
            tables[row.side].push((
                row.moment,
                rest.split_off(..select.inputs[row.side].columns.len()).unwrap_or_default(),
            ));
        }
        let occasion = Occasion::of_time_window(start, end);
        if select.grouping.is_none() || self.results.role == Role::Whole {
            return self.results.deliver(select, select.evaluate(&tables), occasion, context);
        }
        let Some(groups) = select.groups(&tables) else { return self.results.overflow(occasion, context) };
        groups
            .into_iter()
            .for_each(|(key, accumulators)| partials::send(query, end.0 - 1, key, &accumulators, context));
    }

    /// The few rows that are left of a block become recent ones again.
    fn forget(&self, Gathered { recent, blocks, .. }: &mut Gathered, window: i64, context: &mut RowContext) {
        self.after(window, &std::mem::take(recent)).for_each(|row| recent.push(&row));
        blocks.retain_mut(|block| {
            let rows = std::mem::take(&mut block.rows);
            let (left, first) = self.survey(window, &rows);
            if block.first <= window && left < BLOCK / 8 {
                self.after(window, &rows).take(left).for_each(|row| recent.push(&row));
                context.discard(block.number);
                return false;
            }
            block.first = first.unwrap_or(block.first);
            true
        });
    }
}

impl RowStage for Gather {
    const KIND: &'static str = "gather";
    type State = Gathered;

    fn on_row(&self, gathered: &mut Gathered, record: &Record, context: &mut RowContext) {
        let (query, instant, Gathered { recent, blocks, next_number, schedule }) =
            (&*self.query, record.instant(), gathered);
        let span = query.grid.windows(instant.0);
        if span.is_empty() || schedule.is_over(query) {
            return;
        }
        if self.follows_key {
            schedule.follow(query, record, context.now());
        }
        let horizon = context.now() + FAR_AHEAD;
        let is_crowded = instant > horizon
            && blocks.iter().filter(|block| query.end(block.first) > horizon).count() >= MAX_BLOCKS_AHEAD;
        if span.first <= schedule.closed || !self.follows_key && query.is_past(record, context) || is_crowded
        {
            return context.report_late();
        }
        // A row that was forwarded has been filtered and packed already.
        let mut packed = Vec::new();
        if !self.is_forwarded {
            if query.repeat.is_none() && !query.select.keeps(row(record)) {
                return;
            }
            pack(record, &mut packed);
        }
        schedule.expect(span.first);
        recent.push(&Kept {
            side: record.side,
            moment: (instant, record.rank),
            columns: if self.is_forwarded { record.bytes } else { &packed },
        });
        if recent.count >= BLOCK {
            let (number, first) =
                (*next_number, self.survey(schedule.closed, recent).1.unwrap_or(span.first));
            context.stow(number, encode(&(number, &recent)));
            blocks.push(Block { number, first, rows: Rows::default() });
            (*next_number, recent.count) = (number + 1, 0);
            recent.bytes.clear();
        }
    }

    fn deadline(&self, gathered: &Gathered) -> Option<Timestamp> {
        gathered.schedule.deadline(&self.query)
    }

    /// The first call for a window asks for its blocks.
    fn on_deadline(&self, gathered: &mut Gathered, context: &mut RowContext) {
        let Some(window) = gathered.schedule.next else { return };
        let missing = gathered.blocks.iter().filter(|block| block.first <= window && block.rows.count == 0);
        if missing.map(|block| context.retrieve(block.number)).count() > 0 {
            return;
        }
        self.evaluate(gathered, self.query.end(window), context);
        self.forget(gathered, window, context);
        let Gathered { recent, blocks, schedule, .. } = gathered;
        schedule.close(
            &self.query,
            window,
            blocks.iter().map(|block| block.first).chain(self.survey(window, recent).1),
        );
        if schedule.is_over(&self.query) {
            self.on_remove(gathered, context);
        }
    }

    fn on_retrieved(&self, gathered: &mut Gathered, bytes: &[u8], _: &mut RowContext) -> Result<(), Cause> {
        let (number, rows) = postcard::from_bytes(bytes)?;
        let place = gathered
            .blocks
            .binary_search_by_key(&number, |block| block.number)
            .map_err(|_| "a block is of another window")?;
        gathered.blocks[place].rows = rows;
        Ok(())
    }

    fn owes_results(&self, gathered: &Gathered) -> bool {
        gathered.schedule.next.is_some()
    }

    fn on_remove(&self, gathered: &mut Gathered, context: &mut RowContext) {
        gathered.blocks.drain(..).for_each(|block| context.discard(block.number));
        gathered.recent = Rows::default();
    }

    fn is_spent(&self, gathered: &Gathered) -> bool {
        gathered.schedule.is_spent(&self.query)
    }

    fn heap_bytes(&self, Gathered { recent, blocks, .. }: &Gathered) -> usize {
        size_of_val(&blocks[..]) + recent.bytes.capacity()
    }
}
