//! Merges streams of batches by time. Each keeps its own order, and ties go to the earlier stream.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
};

use ebbway_records::{Batch, Timestamp};

use crate::{Batches, Error};

const BATCH_BYTES: usize = 512 << 10;

struct Stream {
    batches: Batches,
    batch: Batch,
    next: usize,
    lookahead: usize,
}

impl Stream {
    fn head(&self) -> Option<Timestamp> {
        self.batch.rows[self.next..].iter().take(self.lookahead).map(|row| row.time).min()
    }
}

pub(crate) struct Merge {
    streams: Vec<Stream>,
    heads: BinaryHeap<Reverse<(Timestamp, usize)>>,
    /// Streams that need their next batch before any row can be chosen.
    drained: Vec<usize>,
}

impl Merge {
    pub fn of_sorted(streams: Vec<Batches>) -> Batches {
        Self::of(streams, 1)
    }

    /// Looking ahead keeps some dates in the future from holding their whole stream back.
    pub fn of_arrivals(streams: Vec<Batches>) -> Batches {
        Self::of(streams, 32)
    }

    fn of(mut streams: Vec<Batches>, lookahead: usize) -> Batches {
        if streams.len() == 1 {
            return streams.remove(0);
        }
        let drained = (0..streams.len()).rev().collect();
        let streams = streams
            .into_iter()
            .map(|batches| Stream { batches, batch: Batch::default(), next: 0, lookahead })
            .collect();
        Box::new(Self { streams, heads: BinaryHeap::new(), drained })
    }
}

impl Iterator for Merge {
    type Item = Result<Batch, Error>;

    /// Returns what it has whenever a stream runs dry, as a live one may stay so for long.
    fn next(&mut self) -> Option<Self::Item> {
        while let Some(index) = self.drained.pop() {
            let stream = &mut self.streams[index];
            match stream.batches.next() {
                None => continue,
                Some(Ok(batch)) => (stream.batch, stream.next) = (batch, 0),
                failure => return failure,
            }
            match stream.head() {
                Some(time) => self.heads.push(Reverse((time, index))),
                None => self.drained.push(index),
            }
            if !stream.batch.rejected.is_empty() {
                return Some(Ok(Batch::of_rejected(std::mem::take(&mut stream.batch.rejected))));
            }
        }
        let mut merged = Batch::recycled();
        while self.drained.is_empty()
            && merged.bytes() < BATCH_BYTES
            && let Some(mut earliest) = self.heads.peek_mut()
        {
            let Reverse((_, index)) = *earliest;
            let stream = &mut self.streams[index];
            merged.push_from(&stream.batch, &stream.batch.rows[stream.next]);
            stream.next += 1;
            match stream.head() {
                Some(time) => *earliest = Reverse((time, index)),
                None => self.drained.push(PeekMut::pop(earliest).0.1),
            }
        }
        (!merged.rows.is_empty()).then_some(Ok(merged))
    }
}
