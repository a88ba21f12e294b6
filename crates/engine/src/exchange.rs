//! Moves items from each partition to those that own their keys, once and in order of time.
//!
//! A [`Sender`] numbers its items densely for each target, and a replay numbers them alike. A
//! [`Receiver`] takes only the next number, so repeats fall away, and so does whatever follows a loss
//! until the sender's replay fills it. Both are stored with their partition's checkpoint.
//!
//! Each parcel also says up to which time its sender has sent everything. A receiver releases
//! what is before the least of these, so what it releases depends only on the parcels and their order.

use std::{collections::BTreeMap, ops::Range};

use ebbway_records::Timestamp;
use serde::{Deserialize, Serialize};

/// Well under a broker's default limit on a message.
const PARCEL_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item<T> {
    pub arrived: Timestamp,
    /// Orders the items that arrived at the same time.
    pub rank: i64,
    pub load: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel<T> {
    pub(crate) sender: u16,
    first_number: u64,
    watermark: Timestamp,
    items: Vec<Item<T>>,
}

impl<T> Parcel<T> {
    pub fn items(&self) -> usize {
        self.items.len()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sender {
    partition: u16,
    next_numbers: Vec<u64>,
    /// The latest arrival so far. Items are dated no earlier, which keeps their order.
    watermark: Timestamp,
}

impl Sender {
    pub fn new(partition: u16, targets: u16) -> Self {
        Self { partition, next_numbers: vec![0; targets.into()], watermark: Timestamp::MIN }
    }

    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Packs items, each with its target. Returns each parcel with its target.
    pub fn pack<T>(
        &mut self,
        items: impl IntoIterator<Item = (u16, Item<T>)>,
        heap_bytes: impl Fn(&T) -> usize,
    ) -> Vec<(u16, Parcel<T>)> {
        let (mut open, mut parcels) = (BTreeMap::<u16, (Parcel<T>, usize)>::new(), Vec::new());
        for (target, mut item) in items {
            self.watermark = self.watermark.max(item.arrived);
            item.arrived = self.watermark;
            let (parcel, bytes) =
                open.entry(target).or_insert_with(|| (self.empty_parcel(target, Timestamp::MIN), 0));
            *bytes += size_of::<Item<T>>() + heap_bytes(&item.load);
            parcel.items.push(item);
            self.next_numbers[usize::from(target)] += 1;
            if *bytes > PARCEL_BYTES {
                parcels.extend(
                    open.remove(&target)
                        .map(|(parcel, _)| (target, Parcel { watermark: self.watermark, ..parcel })),
                );
            }
        }
        parcels.extend(
            open.into_iter()
                .map(|(target, (parcel, _))| (target, Parcel { watermark: self.watermark, ..parcel })),
        );
        parcels
    }

    /// Tells every target how far this sender is. `quiet_until` says that nothing more has arrived by then.
    pub fn heartbeats<T>(&self, quiet_until: Option<Timestamp>) -> Vec<(u16, Parcel<T>)> {
        let watermark = self.watermark.max(quiet_until.unwrap_or(Timestamp::MIN));
        (0..self.next_numbers.len() as u16)
            .map(|target| (target, self.empty_parcel(target, watermark)))
            .collect()
    }

    fn empty_parcel<T>(&self, target: u16, watermark: Timestamp) -> Parcel<T> {
        Parcel {
            sender: self.partition,
            first_number: self.next_numbers[usize::from(target)],
            watermark,
            items: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receiver<T> {
    /// For each sender, the number that comes next and its watermark.
    senders: Vec<(u64, Timestamp)>,
    /// By arrival, rank, sender and number.
    waiting: BTreeMap<(Timestamp, i64, u16, u64), Item<T>>,
}

impl<T> Receiver<T> {
    pub fn new(senders: u16) -> Self {
        Self { senders: vec![(0, Timestamp::MIN); senders.into()], waiting: BTreeMap::new() }
    }

    /// Says whether to wait for these senders, which may be new ones.
    pub(crate) fn expect(&mut self, senders: Range<usize>, is_awaited: bool) {
        self.senders.resize(self.senders.len().max(senders.end), (0, Timestamp::MIN));
        for (_, watermark) in self.senders[senders]
            .iter_mut()
            .filter(|(_, watermark)| !is_awaited || *watermark == Timestamp::MAX)
        {
            *watermark = if is_awaited { Timestamp::MIN } else { Timestamp::MAX };
        }
    }

    /// Everything that arrived before this has been released.
    pub fn watermark(&self) -> Timestamp {
        self.senders.iter().map(|&(_, watermark)| watermark).min().unwrap_or(Timestamp::MAX)
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Appends what the parcel releases. Returns false if it follows a loss, and so is ignored.
    pub fn receive(&mut self, parcel: Parcel<T>, released: &mut impl Extend<Item<T>>) -> bool {
        let has_one_sender = self.senders.len() == 1;
        let Some((next, watermark)) =
            self.senders.get_mut(usize::from(parcel.sender)).filter(|(next, _)| parcel.first_number <= *next)
        else {
            return false;
        };
        // It may step back, when old records follow a quiet spell. A replay of what is known takes nothing back.
        let is_new = parcel.first_number + parcel.items.len() as u64 >= *next;
        *watermark = if is_new { parcel.watermark } else { parcel.watermark.max(*watermark) };
        for (number, item) in (parcel.first_number..).zip(parcel.items) {
            if number == *next {
                if has_one_sender {
                    released.extend([item]);
                } else {
                    self.waiting.insert((item.arrived, item.rank, parcel.sender, number), item);
                }
                *next += 1;
            }
        }
        let watermark = self.watermark();
        while let Some(first) = self.waiting.first_entry().filter(|first| first.get().arrived < watermark) {
            released.extend([first.remove()]);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// Each step is a sender, how many records it sends, and a fault.
        #[test]
        fn losses_and_replays_leave_each_record_once_and_in_order(
            records in prop::collection::vec((0..3u16, 0..2u16, 0..2i64), 0..200),
            steps in prop::collection::vec((0..3usize, 1..9usize, 0..8u8), 0..200),
        ) {
            let (mut logs, mut arrived) = (vec![Vec::new(); 3], 0);
            for (&(source, target, pause), number) in records.iter().zip(0..) {
                arrived += pause;
                let item = Item { arrived: Timestamp(arrived), rank: number, load: number };
                logs[usize::from(source)].push((target, item));
            }
            let mut senders: Vec<_> = (0..3).map(|partition| (Sender::new(partition, 2), 0, false)).collect();
            let (mut checkpoints, mut receivers) = (senders.clone(), vec![(Receiver::new(3), Vec::new()); 2]);
            let finish = (0..3).flat_map(|source| [(source, 0, 0), (source, usize::MAX, 7)]);
            for (source, count, fault) in steps.into_iter().chain(finish) {
                match fault {
                    0 => senders[source] = checkpoints[source].clone(),
                    1 if !senders[source].2 => checkpoints[source] = senders[source].clone(),
                    _ => {}
                }
                let (sender, offset, has_lost) = &mut senders[source];
                let items: Vec<_> = logs[source][*offset..].iter().take(count).cloned().collect();
                *offset += items.len();
                let quiet_until = (*offset == logs[source].len()).then_some(Timestamp::MAX);
                let mut parcels = [sender.pack(items, |_| 60_000), sender.heartbeats(quiet_until)].concat();
                if fault == 2 {
                    parcels.remove(0);
                    *has_lost = true;
                }
                for (target, parcel) in parcels {
                    let (receiver, released) = &mut receivers[usize::from(target)];
                    receiver.receive(parcel, released);
                }
            }
            for ((_, released), target) in receivers.iter().zip(0..) {
                let expected = records.iter().zip(0..).filter(|(record, _)| record.1 == target).map(|(_, number)| number);
                prop_assert!(released.iter().map(|item| item.load).eq(expected));
            }
        }
    }
}
