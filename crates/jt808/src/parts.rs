//! Joins the parts of a message that is too long for one frame.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::{Frame, Header, Part};

/// So a message has at most 64 KiB.
pub const MAX_PARTS: u16 = 64;

/// One message at a time: a part of another takes its place.
#[derive(Default)]
pub struct Parts {
    total: u16,
    /// Sorted by index.
    held: Vec<(Header, Vec<u8>)>,
    /// Those of the last whole message. One that comes again must not be joined to the next.
    finished: Vec<u64>,
}

#[derive(Debug, PartialEq)]
pub enum Joined {
    /// With the header of each part.
    Whole(Vec<Header>, Vec<u8>),
    /// The indexes that are still missing, once the last part has come.
    Waiting(Vec<u16>),
    /// The terminal has sent this part before.
    Repeated,
    Impossible,
}

fn index(header: &Header) -> u16 {
    header.part.map_or(0, |part| part.index)
}

fn fingerprint(header: &Header, body: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((header.message_id, index(header), body))
}

impl Parts {
    pub fn add(&mut self, &Frame { header, body }: &Frame) -> Joined {
        let Some(Part { total, index: own }) =
            header.part.filter(|part| (1..=part.total).contains(&part.index) && part.total <= MAX_PARTS)
        else {
            return Joined::Impossible;
        };
        // A short last part may well be that of the last message again, but then it comes right after its own.
        let follows = |(held, _): &(Header, Vec<u8>)| {
            index(held) + 1 == own && held.serial.wrapping_add(1) == header.serial
        };
        if self.finished.contains(&fingerprint(&header, body)) && !self.held.iter().any(follows) {
            return Joined::Repeated;
        }
        // A part that is sent again may have a new serial, so that tells nothing.
        let is_of_another =
            |(first, _): &(Header, Vec<u8>)| first.message_id != header.message_id || self.total != total;
        if self.held.first().is_some_and(is_of_another)
            || self.held.iter().any(|(held, bytes)| index(held) == own && bytes != body)
        {
            self.held.clear();
        }
        self.total = total;
        let Err(place) = self.held.binary_search_by_key(&own, |(held, _)| index(held)) else {
            return Joined::Repeated;
        };
        self.held.insert(place, (header, body.into()));
        if self.held.len() == usize::from(total) {
            self.finished = self.held.iter().map(|(header, body)| fingerprint(header, body)).collect();
            let (headers, bodies): (_, Vec<_>) = std::mem::take(&mut self.held).into_iter().unzip();
            return Joined::Whole(headers, bodies.concat());
        }
        let is_missing =
            |wanted: &u16| own == total && !self.held.iter().any(|(held, _)| index(held) == *wanted);
        Joined::Waiting((1..total).filter(is_missing).collect())
    }

    pub fn bytes(&self) -> usize {
        self.held.iter().map(|(_, body)| size_of::<(Header, Vec<u8>)>() + body.len()).sum()
    }
}
