//! How much of the stream's time rests on one device's word.
//!
//! The clock may follow a device that is a little ahead, which does timers no harm. But a window over several
//! devices cannot be opened again, so it goes by the clock less this doubt.

use ebbway_records::{KeyHash, Row, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{SILENCE, StreamClock};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Doubt(Option<Lead>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Lead {
    /// The device that last moved the clock.
    device: KeyHash,
    /// The least by which another has been behind it since.
    by_us: i64,
    /// When it came, if it was first and none has come near it yet. It is believed after [`SILENCE`].
    alone_since: Option<Timestamp>,
}

impl Doubt {
    #[inline]
    pub(crate) fn micros(&self) -> i64 {
        self.0.as_ref().map_or(0, |lead| lead.by_us)
    }

    pub fn is_any(&self) -> bool {
        self.micros() > 0
    }

    pub(crate) fn clear(&mut self) {
        self.0.iter_mut().for_each(|lead| (lead.by_us, lead.alone_since) = (0, None));
    }

    /// Takes a row that has moved `clock` on from `before`, or has not.
    #[inline]
    pub(crate) fn observe(&mut self, row: &Row, before: Option<Timestamp>, clock: &StreamClock) {
        let Some(now) = clock.now() else { return };
        match &mut self.0 {
            Some(lead) if lead.device == row.hash => {
                if lead.alone_since.is_some_and(|since| now >= since + SILENCE) {
                    self.clear();
                }
            }
            Some(lead) if before == Some(now) => {
                lead.by_us = lead.by_us.min(now.0.saturating_sub(row.clock_claim.0).max(0));
                lead.alone_since.take_if(|_| row.clock_claim + SILENCE > now);
            }
            _ => {
                let (by_us, alone_since) = match before.filter(|&before| self.0.is_some() && before < now) {
                    // The rows of a source with no key are of no one device.
                    _ if clock.witnesses() > 1 || !row.has_key() => (0, None),
                    Some(before) => (self.micros().saturating_add(now.0 - before.0), None),
                    None => (i64::MAX, Some(now)),
                };
                self.0 = Some(Lead { device: clock.sole_witness().unwrap_or(row.hash), by_us, alone_since });
            }
        }
    }
}
