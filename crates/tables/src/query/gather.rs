//! Time windows that need the rows themselves: those of joins, and of queries without aggregates.
//!
//! Rows are stowed in blocks as they come, so that each is written once, and are in memory only to be evaluated.

use std::sync::Arc;

use ebbway_engine::{Record, RowContext, RowStage};
use ebbway_records::{Timestamp, Value};
use ebbway_sdo::Cause;
use ebbway_sql::Moment;
use serde::{Deserialize, Serialize};

use super::{FAR_AHEAD, Results, Role, Schedule, Windowed, partials, results::Occasion, row};

const BLOCK: usize = 512;
/// What devices whose clocks are far ahead may make one object hold.
const MAX_BLOCKS_AHEAD: usize = 128;

pub(crate) struct Gather {
    pub query: Arc<Windowed>,
    /// Its windows close by its own rows, where those are behind the stream.
    pub follows_key: bool,
    pub results: Results,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    side: u8,
    moment: Moment,
    values: Box<[Value]>,
}

#[derive(Serialize, Deserialize)]
struct Block {
    number: u64,
    /// The first window that needs it.
    first: i64,
    /// Only during an evaluation.
    #[serde(skip)]
    rows: Vec<Kept>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Gathered {
    recent: Vec<Kept>,
    /// By number.
    blocks: Vec<Block>,
    next_number: u64,
    schedule: Schedule,
}

impl Gather {
    /// The first window after `closed` that has one of `rows`.
    fn first_after(&self, closed: i64, rows: &[Kept]) -> Option<i64> {
        let start = self.query.start(self.query.end(closed + 1));
        let earliest = rows.iter().map(|row| row.moment.0).filter(|&time| time >= start).min()?;
        Some(self.query.grid.windows(earliest.0).first.max(closed + 1))
    }

    fn evaluate(&self, gathered: &Gathered, end: Timestamp, context: &mut RowContext) {
        let (query, select, start) = (&*self.query, &self.query.select, self.query.start(end));
        let mut tables = vec![Vec::new(); select.inputs.len()];
        let rows = gathered.blocks.iter().flat_map(|block| &block.rows).chain(&gathered.recent);
        for row in rows.filter(|row| (start..end).contains(&row.moment.0)) {
            tables[usize::from(row.side)].push((row.moment, &*row.values));
        }
        tables.iter_mut().for_each(|rows| rows.sort_by_key(|(moment, _)| *moment));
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
        let start = self.query.start(self.query.end(window + 1));
        recent.retain(|row| row.moment.0 >= start);
        blocks.retain_mut(|block| {
            let mut rows = std::mem::take(&mut block.rows);
            rows.retain(|row| row.moment.0 >= start);
            if block.first <= window && rows.len() < BLOCK / 8 {
                recent.append(&mut rows);
                context.discard(block.number);
                return false;
            }
            block.first = self.first_after(window, &rows).unwrap_or(block.first);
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
            schedule.follow(query, instant, context.now());
        }
        let horizon = context.now() + FAR_AHEAD;
        let is_crowded = instant > horizon
            && blocks.iter().filter(|block| query.end(block.first) > horizon).count() >= MAX_BLOCKS_AHEAD;
        if span.first <= schedule.closed || !self.follows_key && query.is_past(record, context) || is_crowded
        {
            return context.report_late();
        }
        if query.select.inputs.len() == 1 && query.repeat.is_none() && !query.select.keeps(row(record)) {
            return;
        }
        schedule.expect(span.first);
        recent.push(Kept {
            side: record.side as u8,
            moment: (instant, record.rank),
            values: record.to_vec().into(),
        });
        if recent.len() >= BLOCK {
            let (number, first) =
                (*next_number, self.first_after(schedule.closed, recent).unwrap_or(span.first));
            context.stow(
                number,
                postcard::to_stdvec(&(number, &recent)).expect("a vector takes any number of bytes"),
            );
            blocks.push(Block { number, first, rows: Vec::new() });
            *next_number += 1;
            recent.clear();
        }
    }

    fn deadline(&self, gathered: &Gathered) -> Option<Timestamp> {
        gathered.schedule.deadline(&self.query)
    }

    /// The first call for a window asks for its blocks.
    fn on_deadline(&self, gathered: &mut Gathered, context: &mut RowContext) {
        let Some(window) = gathered.schedule.next else { return };
        let missing = gathered.blocks.iter().filter(|block| block.first <= window && block.rows.is_empty());
        if missing.map(|block| context.retrieve(block.number)).count() > 0 {
            return;
        }
        self.evaluate(gathered, self.query.end(window), context);
        self.forget(gathered, window, context);
        let Gathered { recent, blocks, schedule, .. } = gathered;
        schedule.close(
            &self.query,
            window,
            blocks.iter().map(|block| block.first).chain(self.first_after(window, recent)),
        );
        if schedule.is_over(&self.query) {
            blocks.drain(..).for_each(|block| context.discard(block.number));
            *recent = Vec::new();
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

    /// Its rows still count, so its windows are evaluated at once.
    fn on_remove(&self, _: &mut Gathered, _: &mut RowContext) {}

    fn is_spent(&self, gathered: &Gathered) -> bool {
        gathered.schedule.is_spent(&self.query)
    }

    fn heap_bytes(&self, Gathered { recent, blocks, .. }: &Gathered) -> usize {
        size_of_val(&blocks[..])
            + recent.last().map_or(0, |row| size_of_val(row) + size_of_val(&*row.values)) * recent.len()
    }
}
