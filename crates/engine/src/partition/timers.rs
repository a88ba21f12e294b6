//! What happens because time passes. Each key has one timer, for the earliest of all its deadlines.

use std::ops::Range;

use ebbway_records::Timestamp;
use ebbway_sdo::{Handle, Lifecycle, Timer};

use super::{Error, Partition};
use crate::{Output, Stamps, Trigger, stage::Notice};

/// Lets a caller that is closing take a checkpoint, where timers load many keys and emit little.
const BUFFERED_BYTES_PER_CALL: usize = 256 << 10;

impl Partition {
    /// Lets time run on after the last record, which came at `ended_at`. Call it until it returns false, and use
    /// the state no more. A partition that has upstreams goes only as far as they have.
    pub async fn close(&mut self, ended_at: Timestamp, output: &mut Output) -> Result<bool, Error> {
        self.rows.times.ended_at = Some(ended_at);
        if !self.pipeline.flow.upstreams.is_empty() {
            return self.read_mail(output).await;
        }
        self.rows.events_seen = output.events.len();
        let has_more = self.fire_timers(Timestamp::MAX, None, output).await?;
        if !has_more {
            self.rows.times.watermark = Timestamp::MAX;
        }
        self.forget_attachments();
        Ok(has_more)
    }

    #[inline(always)]
    pub(super) fn may_be_due(&self, now: Timestamp) -> bool {
        self.subjects.may_be_due(now.0) || self.rows.shared_deadline < now
    }

    /// Acts on the deadlines before `now`, which may be in a stretch of a batch. Returns
    /// whether it has stopped early, for its output to be taken.
    pub(super) async fn fire_timers(
        &mut self,
        now: Timestamp,
        stretch: Option<(&Stamps, &Range<u32>)>,
        output: &mut Output,
    ) -> Result<bool, Error> {
        let (first, clock) = stretch.map_or((0, &[][..]), |(stamps, rows)| {
            (rows.start, &stamps.clock[rows.start as usize..rows.end as usize])
        });
        let buffered_at_start = self.buffered_bytes();
        loop {
            // What keys emit at some deadline is in time for the partition's own nodes at the same.
            let shared = self.rows.shared_deadline;
            let timer = self.subjects.next_due(now.0.min(shared.0.saturating_add(1))).await?;
            let Some(deadline) =
                timer.as_ref().map(|timer| Timestamp(timer.deadline_us)).or((shared < now).then_some(shared))
            else {
                return Ok(false);
            };
            if self.is_full(output) || self.buffered_bytes() > buffered_at_start + BUFFERED_BYTES_PER_CALL {
                return Ok(true);
            }
            let passed_at = clock.partition_point(|&time| time <= deadline);
            if let Some(&time) = clock.get(passed_at) {
                self.advance(time.max(self.now))?;
            }
            // A key whose clock is behind can set a deadline that is past already.
            output.trigger = output.trigger.max(Trigger { row: first + passed_at as u32, deadline });
            self.rows.begin_deadline(
                deadline,
                stretch.map_or(0, |(stamps, _)| stamps.doubt_us(first + passed_at as u32)),
            );
            match timer {
                Some(timer) => self.wake(timer, clock.last().map_or(now, |&end| end), output).await?,
                None => self.fire_shared(deadline, output),
            }
        }
    }

    /// Acts on a timer. If its key must be loaded, so are those of the timers up to `horizon`.
    async fn wake(&mut self, timer: Timer, horizon: Timestamp, output: &mut Output) -> Result<(), Error> {
        let (key, deadline) = (timer.key.as_str(), Timestamp(timer.deadline_us));
        if !self.subjects.is_at_hand(key) || self.lacks_attachment(key) {
            self.fetch(self.subjects.keys_due(horizon.0)).await?;
        }
        let handle = self.subjects.acquire(key, None)?;
        self.subjects.set_timer(handle, None);
        let (retention, subject) = (self.retention(handle), self.subjects.object_mut(handle));
        let heard_at = subject.track.heard_at;
        subject.notify(
            &self.pipeline,
            key,
            Notice::Silence(deadline.0.saturating_sub(heard_at.0)),
            None,
            output,
        );
        match &subject.track.provisional {
            Some(held) if held.fix.time <= deadline => self.settle_provisional(handle, key, deadline, output),
            None if retention.is_some_and(|retention| heard_at + retention <= deadline) => {
                return self.discard(handle, key, deadline, output).await;
            }
            _ => {}
        }
        self.fire_nodes(handle, key, deadline, output).await?;
        self.release_or_remove(handle)
    }

    #[inline(always)]
    fn retention(&mut self, handle: Handle) -> Option<std::time::Duration> {
        let retention = self.pipeline.retention.filter(|_| self.rows.times.ended_at.is_none())?;
        let is_needed = self
            .subjects
            .object_mut(handle)
            .nodes(&self.pipeline)
            .any(|(node, state)| node.stage.owes_results(state));
        (!is_needed).then_some(retention)
    }

    pub(super) async fn discard(
        &mut self,
        handle: Handle,
        key: &str,
        time: Timestamp,
        output: &mut Output,
    ) -> Result<(), Error> {
        self.settle_provisional(handle, key, Timestamp::MAX, output);
        let subject = self.subjects.object_mut(handle);
        subject.notify(&self.pipeline, key, Notice::Silence(i64::MAX), None, output);
        subject.notify(&self.pipeline, key, Notice::Remove, Some(time), output);
        self.remove_from_nodes(handle, key, output).await?;
        let subject = self.subjects.remove(handle);
        self.subjects.lifecycle_mut().passivate(key, subject);
        Ok(())
    }

    /// There can be any number of groups over time, so one that holds nothing any more is not kept.
    pub(super) fn release_or_remove(&mut self, handle: Handle) -> Result<(), Error> {
        let is_group = !self.pipeline.flow.upstreams.is_empty();
        if is_group
            && self
                .subjects
                .object_mut(handle)
                .nodes(&self.pipeline)
                .all(|(node, state)| node.stage.is_spent(state))
        {
            self.subjects.remove(handle);
            return Ok(());
        }
        self.release(handle)
    }

    #[inline(always)]
    pub(super) fn release(&mut self, handle: Handle) -> Result<(), Error> {
        let retention = self.retention(handle);
        let subject = self.subjects.object_mut(handle);
        let mut wanted = subject.deadline(retention);
        if !self.pipeline.flow.is_empty() {
            wanted = wanted.into_iter().chain(subject.row_deadline(&self.pipeline)).min();
        }
        // A timer that is early is left alone, or each record would move it. It is set anew when it fires.
        match (wanted, self.subjects.timer_us(handle)) {
            (None, None) => {}
            (Some(wanted), Some(set)) if set <= wanted.0 => {}
            _ => self.subjects.set_timer(handle, wanted.map(|wanted| wanted.0)),
        }
        Ok(self.subjects.release(handle)?)
    }
}
