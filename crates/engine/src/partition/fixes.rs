//! Decides what becomes of each fix of a vehicle.

use std::cmp::Ordering;

use ebbway_records::{Fault, Fix, Rejection, Timestamp};
use ebbway_sdo::Handle;

use super::{Partition, rows::Origin};
use crate::{
    Feed, Output, Report, SILENCE,
    track::{Move, Provisional},
};

impl Partition {
    #[inline]
    pub(super) fn on_fix(&mut self, feed: &Feed, index: u32, key: &str, handle: Handle, output: &mut Output) {
        let row = &feed.batch.rows[index as usize];
        let (mut fix, origin) = (row.fix(), Origin::Row(feed, row));
        let vehicle = self.subjects.object_mut(handle);
        if self.pipeline.reads_reports {
            let fix = if row.signals.lacks_fix { vehicle.track.latest } else { Some(fix) };
            let time = if row.time > row.clock_claim + SILENCE { row.clock_claim } else { row.time };
            vehicle.report(&self.pipeline, key, &Report { time, signals: row.signals, fix }, output);
        }
        if row.signals.lacks_fix {
            if vehicle.track.latest.is_none() {
                vehicle.track.heard_at = self.now;
            }
            return self.reject(
                origin.rejection(Fault::NoFix, "the receiver had no fix".into()),
                key,
                output,
            );
        }
        if vehicle.track.had_a_false_start(&fix, self.now) && self.pipeline.max_speed_kmh.is_some() {
            vehicle.start_over(&self.pipeline);
        }
        let track = &vehicle.track;
        let is_provisional_again = track.provisional.as_ref().is_some_and(|held| held.fix.time == fix.time);
        match track.latest.map_or(Ordering::Greater, |latest| fix.time.cmp(&latest.time)) {
            Ordering::Less => {
                self.accounts.late += 1;
                output.keep(key, &fix, true);
                self.withhold_record(key, fix.time, origin, output);
            }
            Ordering::Greater if !is_provisional_again => {
                if track.provisional.is_some() {
                    self.settle_provisional(handle, key, fix.time, output);
                }
                let track = &mut self.subjects.object_mut(handle).track;
                if self.pipeline.max_speed_kmh.is_some()
                    && track.is_leap(&fix, self.now)
                    && feed.stamps.vouched.binary_search(&index).is_err()
                {
                    let reason =
                        "over an hour ahead of all else, and the vehicle's next fix is earlier".into();
                    let columns = self
                        .pipeline
                        .flow
                        .columns
                        .iter()
                        .cloned()
                        .zip(feed.batch.values(row).iter().cloned())
                        .collect();
                    track.provisional = Some(Box::new(Provisional {
                        fix,
                        rejection: origin.rejection(Fault::Withdrawn, reason),
                        columns,
                    }));
                    self.accounts.held += 1;
                } else if let Err(reason) = self.accept(handle, key, &mut fix, origin, output) {
                    self.reject(origin.rejection(Fault::ImpossibleJump, reason), key, output);
                }
            }
            _ => self.accounts.duplicate += 1,
        }
    }

    /// Confirms or withdraws a provisional fix, given a time that the vehicle or the stream has reached.
    pub(super) fn settle_provisional(
        &mut self,
        handle: Handle,
        key: &str,
        reached: Timestamp,
        output: &mut Output,
    ) {
        let Some(held) = self.subjects.object_mut(handle).track.provisional.take() else { return };
        if reached < held.fix.time {
            self.reject(held.rejection, key, output);
        } else if let Err(reason) = self.accept(handle, key, &mut { held.fix }, Origin::Held(&held), output) {
            self.reject(Rejection { fault: Fault::ImpossibleJump, reason, ..held.rejection }, key, output);
        }
    }

    /// Gives a fix to the stages, or says why it is an impossible jump.
    #[inline]
    fn accept(
        &mut self,
        handle: Handle,
        key: &str,
        fix: &mut Fix,
        origin: Origin,
        output: &mut Output,
    ) -> Result<(), String> {
        let vehicle = self.subjects.object_mut(handle);
        let continuous =
            match self.pipeline.max_speed_kmh.map_or(Move::Plausible, |max| vehicle.track.judge(fix, max)) {
                Move::Plausible => true,
                Move::Relocation => false,
                Move::Jump { reason } => return Err(reason),
            };
        let ignition = if let Origin::Row(_, row) = origin { row.signals.ignition } else { None };
        vehicle.step(&self.pipeline, key, (fix, ignition), continuous, self.now, output);
        output.keep(key, fix, false);
        if self.admit(handle, key, fix.time, origin, output) {
            self.accounts.corrected += u64::from(fix.time_corrected);
            self.accounts.with_speed += u64::from(fix.speed_kmh.is_some());
        }
        Ok(())
    }
}
