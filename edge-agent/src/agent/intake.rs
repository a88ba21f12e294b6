//! Moves what has come, and the passing of time, into the ledger.

use std::{
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::Result;
use ebbway_local::wall_time_before;

use crate::{
    counts::{INPUT_UP, RECORDS},
    inbox::{Inbox, Letter},
    ledger::{Entry, Ledger},
};

const QUIET: Duration = Duration::from_secs(1);

pub struct Intake {
    pub inbox: Rc<Inbox>,
    /// The sources that are read from files, with their fingerprint.
    pub files: (Vec<String>, Option<u128>),
    /// By source, when its clock last moved. While a source is held up, that is no silence of its devices.
    pub moved_at: BTreeMap<String, Instant>,
    /// How far the intake says that the outbox has been delivered.
    pub noted: u64,
}

impl Intake {
    pub fn commit(&mut self, ledger: &mut Ledger) -> Result<()> {
        let (pile, mut entries, mut acks) = (self.inbox.take(), Vec::<(Rc<str>, Entry)>::new(), Vec::new());
        for Letter { source: name, message, receipt } in pile.letters {
            let Some((index, _)) = ledger.topology().sources().find(|(_, source)| *source.name == *name)
            else {
                continue;
            };
            if entries.last().is_none_or(|(last, _)| *last != name) {
                let files = self.files.1.filter(|_| self.files.0.iter().any(|file| **file == *name));
                entries.push((
                    name,
                    Entry::Messages {
                        source: index as u16,
                        messages: Vec::new(),
                        receipts: Vec::new(),
                        files,
                    },
                ));
            }
            let Some((_, Entry::Messages { messages, receipts, .. })) = entries.last_mut() else { continue };
            match &receipt {
                Some(it)
                    if it.may_be_a_repeat
                        && (ledger.has_seen(it.fingerprint) || receipts.contains(&it.fingerprint)) =>
                {
                    self.inbox.counts.add(RECORDS, "duplicate", 1)
                }
                _ => {
                    receipts.extend(receipt.as_ref().map(|receipt| receipt.fingerprint));
                    messages.push(message);
                }
            }
            acks.extend(receipt.map(|receipt| receipt.acknowledge));
        }
        pile.rejected.iter().try_for_each(|rejection| ledger.reject(rejection))?;
        for (name, entry) in &entries {
            ledger.write(entry)?;
            if ledger.apply(entry)? {
                self.moved_at.insert(name.to_string(), Instant::now());
            }
        }
        if !acks.is_empty() {
            ledger.sync()?;
            acks.into_iter().for_each(|acknowledge| acknowledge());
        }
        Ok(())
    }

    /// The inbox must be empty.
    pub fn tick(&mut self, ledger: &mut Ledger) -> Result<()> {
        let wall = wall_time_before(Duration::ZERO);
        if self.inbox.clock.borrow_mut().steps_back_to(wall)
            && ledger.topology().sources().any(|(_, source)| source.time.is_none())
        {
            tracing::warn!("the clock has gone back to {wall}, so all windows close and start afresh");
            ledger.record(&Entry::Close)?;
        }
        let (now, mut times, topology) = (self.inbox.now(), Vec::new(), ledger.topology());
        for (index, source) in topology.sources() {
            let moved_at = self.moved_at.entry(source.name.clone()).or_insert_with(Instant::now);
            let is_a_file = self.files.1.is_some() && self.files.0.contains(&source.name);
            let is_cut_off = (source.mqtt.is_some()
                || source.tcp.as_ref().is_some_and(|tcp| tcp.connect.is_some()))
                && self.inbox.counts.get(INPUT_UP, &source.name) != Some(1);
            if source.time.is_some() && (is_a_file || is_cut_off) {
                *moved_at = Instant::now();
            }
            let vouched_at = self.inbox.vouched_at.borrow().get(&*source.name).copied();
            let quiet_for = vouched_at
                .filter(|_| source.time.is_some() && source.mqtt.is_some())
                .unwrap_or_else(Instant::now)
                .saturating_duration_since(*moved_at);
            if quiet_for < QUIET {
                continue;
            }
            *moved_at += quiet_for;
            // One that has never had a record must not hold up a join for ever.
            let peers = topology.sources().filter(|(other, _)| topology.plan.peers[index] >> other & 1 == 1);
            let time = match ledger.time_of(&source.name) {
                _ if source.time.is_none() => Some(now),
                Some(time) => Some(time + quiet_for),
                None => peers.filter_map(|(_, peer)| ledger.time_of(&peer.name)).min(),
            };
            times.extend(time.map(|time| (index as u16, time, time <= now + QUIET)));
        }
        if times.is_empty() && self.noted == ledger.delivered.get() {
            return Ok(());
        }
        self.noted = ledger.delivered.get();
        ledger.record(&Entry::Tick { now, times, delivered: self.noted })
    }
}
