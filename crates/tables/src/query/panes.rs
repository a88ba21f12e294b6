//! The groups of one object, each with its open panes and its slider. Time and row windows share them.

use std::collections::VecDeque;

use ebbway_engine::RowContext;
use ebbway_records::Value;
use ebbway_sdo::Cause;
use ebbway_sql::{Accumulator, Aggregates, Select};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    grid::Span,
    groups::{GroupKey, Groups},
    slider::{Queue, Shelf, Slider},
};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Group {
    /// The panes that no window has been evaluated with yet, in order.
    open: VecDeque<(Span, Vec<Accumulator>)>,
    slider: Slider,
}

impl Group {
    /// The newest pane, if it has `position`.
    #[inline(always)]
    pub fn current(&mut self, position: i64) -> Option<&mut [Accumulator]> {
        self.open
            .back_mut()
            .filter(|(span, _)| span.covers(position))
            .map(|(_, accumulators)| &mut accumulators[..])
    }

    pub fn pane(&mut self, span: Span, width: usize) -> &mut [Accumulator] {
        let place = match self.open.back() {
            Some((newest, _)) if *newest >= span => self.open.partition_point(|(open, _)| *open < span),
            _ => self.open.len(),
        };
        if self.open.get(place).is_none_or(|(open, _)| *open != span) {
            self.open.insert(place, (span, vec![Accumulator::Empty; width]));
        }
        &mut self.open[place].1
    }

    pub fn open_panes(&self) -> usize {
        self.open.len()
    }

    /// Makes the slider hold just the panes of `window`.
    pub fn slide_to(&mut self, window: i64, aggregates: &Aggregates, mut shelf: Option<&mut impl Shelf>) {
        while let Some((span, accumulators)) = self.open.pop_front_if(|(span, _)| span.first <= window) {
            self.slider.push(span.last, accumulators, aggregates, shelf.as_deref_mut());
        }
        if shelf.is_none() {
            self.slider.drop_before(window, aggregates, shelf);
        }
    }
}

pub(crate) struct Annexes<'a, 'b> {
    key: &'a GroupKey,
    next_number: &'a mut i64,
    context: &'a mut RowContext<'b>,
}

impl Shelf for Annexes<'_, '_> {
    fn stow(&mut self, block: &Queue) -> i64 {
        *self.next_number += 1;
        let bytes = super::encode(&(*self.next_number, self.key, block));
        self.context.stow(*self.next_number as u64, bytes);
        *self.next_number
    }

    fn ask_for(&mut self, number: i64) {
        self.context.retrieve(number as u64);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Panes {
    pub groups: Groups<Group>,
    next_annex: i64,
}

impl Panes {
    /// The result's rows for `window`. Blocks are stowed only for a caller that evaluates every window in turn,
    /// as it says by giving its context.
    pub fn evaluate(
        &mut self,
        select: &Select,
        window: i64,
        mut context: Option<&mut RowContext>,
    ) -> Vec<Vec<Value>> {
        let (aggregates, mut rows) = (aggregates(select), Vec::new());
        self.groups.retain(|key, group| {
            let mut shelf = context.as_deref_mut().map(|context| Annexes {
                key,
                next_number: &mut self.next_annex,
                context,
            });
            group.slide_to(window, aggregates, shelf.as_mut());
            if !group.slider.is_empty() {
                let mut total: SmallVec<_, 8> =
                    SmallVec::from_iter(std::iter::repeat_n(Accumulator::Empty, aggregates.width()));
                group.slider.merge_into(&mut total, aggregates);
                rows.extend(select.conclude(key, &total));
                group.slider.drop_before(window + 1, aggregates, shelf.as_mut());
            }
            !(group.slider.is_empty() && group.open.is_empty())
        });
        rows
    }

    /// Drops the groups that have nothing in `window`, where no blocks are stowed.
    pub fn tidy(&mut self, select: &Select, window: i64) {
        self.groups.retain(|_, group| {
            group.slide_to(window, aggregates(select), None::<&mut Annexes>);
            !group.slider.is_empty()
        });
    }

    /// For each group, the first window of what it holds, or an earlier one if that has been evaluated.
    pub fn upcoming(&self) -> impl Iterator<Item = i64> {
        self.groups.iter().map(|(_, group)| match group.open.front() {
            Some((span, _)) if group.slider.is_empty() => span.first,
            _ => i64::MIN,
        })
    }

    pub fn restore(&mut self, select: &Select, bytes: &[u8], context: &mut RowContext) -> Result<(), Cause> {
        let (number, key, block): (i64, _, _) = postcard::from_bytes(bytes)?;
        self.groups.entry(key, Group::default).0.slider.restore(block, aggregates(select));
        context.discard(number as u64);
        Ok(())
    }

    pub fn clear(&mut self, context: &mut RowContext) {
        let groups = std::mem::take(&mut self.groups);
        groups
            .iter()
            .flat_map(|(_, group)| group.slider.stowed())
            .for_each(|number| context.discard(number as u64));
    }

    pub fn heap_bytes(&self) -> usize {
        let pane = |(_, accumulators): &(Span, Vec<Accumulator>)| {
            size_of::<(Span, Vec<Accumulator>)>()
                + accumulators.iter().map(|it| size_of_val(it) + it.heap_bytes()).sum::<usize>()
        };
        let group = |entry @ (_, group): &(GroupKey, Group)| {
            // The panes of a group that is far ahead are many, and alike.
            size_of_val(entry)
                + group.slider.heap_bytes()
                + group.open.back().map_or(0, pane) * group.open.len()
        };
        self.groups.iter().map(group).sum()
    }
}

pub(crate) fn grouping(select: &Select) -> &ebbway_sql::Grouping {
    select.grouping.as_ref().expect("only a query with groups is given panes")
}

fn aggregates(select: &Select) -> &Aggregates {
    &grouping(select).aggregates
}
