//! The aggregates of a queue of panes, in constant time for each pane, however many there are.
//!
//! It is a queue of two stacks. The older one holds at each pane the merge from there to its newest, so nothing
//! is ever subtracted. A long queue is cut into blocks, and of those in its middle only the totals stay in
//! memory. So memory and checkpoints do not grow in step with the window either.

use std::collections::VecDeque;

use ebbway_records::Value;
use ebbway_sql::{Accumulator, Aggregates};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

const BLOCK: usize = 64;
/// The next block is asked for while so many panes are still at hand. One slide drops at most two.
const RESERVE: usize = 4;

/// Entries from the oldest on, each a label and one accumulator for each aggregate.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Queue {
    labels: VecDeque<i64>,
    accumulators: VecDeque<Accumulator>,
    /// The entries of the older stack. The others are as they were pushed.
    older: usize,
    /// The merge of those others.
    total: Vec<Accumulator>,
}

impl Queue {
    fn oldest(&self) -> Option<i64> {
        self.labels.front().copied()
    }

    fn newer(&self) -> usize {
        self.labels.len() - self.older
    }

    fn push(&mut self, label: i64, accumulators: Vec<Accumulator>, aggregates: &Aggregates) {
        self.total.resize(aggregates.width(), Accumulator::Empty);
        aggregates.merge(&mut self.total, &accumulators);
        self.labels.push_back(label);
        self.accumulators.extend(accumulators);
    }

    fn pop(&mut self, aggregates: &Aggregates) {
        if self.older == 0 {
            self.flip(aggregates);
        }
        self.labels.pop_front();
        self.accumulators.drain(..aggregates.width());
        self.older -= 1;
    }

    /// Makes all entries the older stack, which must be empty.
    fn flip(&mut self, aggregates: &Aggregates) {
        let (accumulators, width) = (self.accumulators.make_contiguous(), aggregates.width());
        for later in (1..self.labels.len()).rev().map(|entry| entry * width) {
            let (before, later) = accumulators[later - width..].split_at_mut(width);
            aggregates.merge(before, &*later);
        }
        self.older = self.labels.len();
        self.total.clear();
    }

    /// Takes the newer stack, flipped, and leaves the older.
    fn split_off_newer(&mut self, aggregates: &Aggregates) -> Self {
        let accumulators = self.accumulators.split_off(self.older * aggregates.width());
        let mut newer = Self { labels: self.labels.split_off(self.older), accumulators, ..Self::default() };
        newer.flip(aggregates);
        self.total.clear();
        newer
    }

    fn merge_into(&self, total: &mut [Accumulator], aggregates: &Aggregates) {
        if self.older > 0 {
            aggregates.merge(total, &self.accumulators);
        }
        aggregates.merge(total, &self.total);
    }

    fn heap_bytes(&self) -> usize {
        let own = self.labels.capacity() * size_of::<i64>()
            + (self.accumulators.capacity() + self.total.len()) * size_of::<Accumulator>();
        own + self.accumulators.iter().map(Accumulator::heap_bytes).sum::<usize>()
    }
}

/// What comes before the queue's own panes.
#[derive(Default, Serialize, Deserialize)]
struct Blocks {
    at_hand: VecDeque<Queue>,
    /// The totals of those after them, labelled by the numbers that they are stowed under.
    stowed: Queue,
}

impl Blocks {
    fn is_running_out(&self) -> bool {
        self.at_hand.iter().map(|block| block.labels.len()).sum::<usize>() < RESERVE
    }
}

/// Where blocks go. Without one, all panes stay in memory.
pub(crate) trait Shelf {
    fn stow(&mut self, block: &Queue) -> i64;
    /// The block must come to [`Slider::restore`] before the next slide.
    fn ask_for(&mut self, number: i64);
}

/// The different values of one `count(DISTINCT)`. Sets that merge would take their size at every slide.
#[derive(Default, Serialize, Deserialize)]
struct Distinct {
    /// The last window of each value. Some may have passed.
    seen: HashMap<Value, i64>,
    /// How many of the others have each window as their last, ascending.
    leaving: VecDeque<(i64, u64)>,
    count: u64,
}

impl Distinct {
    fn add(&mut self, value: Value, last: i64) {
        let before = self.seen.insert(value, last);
        match before.and_then(|before| self.leaving.binary_search_by_key(&before, |(last, _)| *last).ok()) {
            Some(place) if self.leaving[place].1 == 1 => _ = self.leaving.remove(place),
            Some(place) => self.leaving[place].1 -= 1,
            None => self.count += 1,
        }
        match self.leaving.back_mut() {
            Some((newest, count)) if *newest == last => *count += 1,
            _ => self.leaving.push_back((last, 1)),
        }
    }

    fn drop_before(&mut self, window: i64) {
        while let Some((_, count)) = self.leaving.pop_front_if(|(last, _)| *last < window) {
            self.count -= count;
        }
        if self.seen.len() as u64 > 2 * self.count {
            self.seen.retain(|_, last| *last >= window);
        }
    }
}

/// Each pane is labelled with the last window that has it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Slider {
    queue: Queue,
    blocks: Option<Box<Blocks>>,
    /// Each with the place of its aggregate.
    distinct: Vec<(usize, Distinct)>,
}

impl Slider {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_none() && self.queue.oldest().is_none()
    }

    pub fn push(
        &mut self,
        last: i64,
        mut accumulators: Vec<Accumulator>,
        aggregates: &Aggregates,
        shelf: Option<&mut impl Shelf>,
    ) {
        for (place, accumulator) in
            accumulators.iter_mut().enumerate().filter(|(_, it)| matches!(it, Accumulator::Distinct(_)))
        {
            let Accumulator::Distinct(values) = std::mem::take(accumulator) else { continue };
            let index =
                self.distinct.iter().position(|(known, _)| *known == place).unwrap_or(self.distinct.len());
            self.distinct.extend((index == self.distinct.len()).then(|| (place, Distinct::default())));
            values.into_iter().for_each(|value| self.distinct[index].1.add(value, last));
        }
        self.queue.push(last, accumulators, aggregates);
        if let Some(shelf) = shelf.filter(|_| self.queue.newer() == BLOCK) {
            let (blocks, block) =
                (self.blocks.get_or_insert_default(), self.queue.split_off_newer(aggregates));
            blocks.at_hand.extend((self.queue.older > 0).then(|| std::mem::take(&mut self.queue)));
            if blocks.stowed.oldest().is_none() && blocks.is_running_out() {
                blocks.at_hand.push_back(block);
            } else {
                blocks.stowed.push(
                    shelf.stow(&block),
                    block.accumulators.range(..aggregates.width()).cloned().collect(),
                    aggregates,
                );
            }
        }
    }

    pub fn drop_before(&mut self, window: i64, aggregates: &Aggregates, shelf: Option<&mut impl Shelf>) {
        self.distinct.iter_mut().for_each(|(_, distinct)| distinct.drop_before(window));
        if let Some(blocks) = &mut self.blocks {
            while let Some(block) = blocks.at_hand.front_mut().filter(|block| block.oldest() < Some(window)) {
                block.pop(aggregates);
                blocks.at_hand.pop_front_if(|block| block.labels.is_empty());
            }
            match (blocks.stowed.oldest(), shelf) {
                (Some(number), Some(shelf)) if blocks.is_running_out() => shelf.ask_for(number),
                (None, _) if blocks.at_hand.is_empty() => self.blocks = None,
                _ => {}
            }
        }
        while self.blocks.is_none() && self.queue.oldest().is_some_and(|last| last < window) {
            self.queue.pop(aggregates);
        }
    }

    pub fn restore(&mut self, block: Queue, aggregates: &Aggregates) {
        let blocks = self.blocks.get_or_insert_default();
        blocks.stowed.pop(aggregates);
        blocks.at_hand.push_back(block);
    }

    pub fn stowed(&self) -> impl Iterator<Item = i64> {
        self.blocks.iter().flat_map(|blocks| &blocks.stowed.labels).copied()
    }

    /// `total` must start empty.
    pub fn merge_into(&self, total: &mut [Accumulator], aggregates: &Aggregates) {
        if let Some(blocks) = &self.blocks {
            blocks.at_hand.iter().for_each(|block| block.merge_into(total, aggregates));
            blocks.stowed.merge_into(total, aggregates);
        }
        self.queue.merge_into(total, aggregates);
        self.distinct.iter().for_each(|(place, distinct)| total[*place] = Accumulator::Count(distinct.count));
    }

    pub fn heap_bytes(&self) -> usize {
        let blocks = self.blocks.iter().map(|blocks| {
            blocks.stowed.heap_bytes() + blocks.at_hand.iter().map(Queue::heap_bytes).sum::<usize>()
        });
        let distinct =
            self.distinct.iter().map(|(_, distinct)| distinct.seen.capacity() * size_of::<(Value, i64)>());
        self.queue.heap_bytes() + blocks.chain(distinct).sum::<usize>()
    }
}
