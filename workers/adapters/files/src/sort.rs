//! A stable sort by time, for more rows than fit in memory.
//!
//! Sorted runs go to nameless temporary files, each a series of `length (u32) | postcard batch`.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
};

use ebbway_records::Batch;

use crate::{Batches, Error, merge::Merge};

/// A merge holds one frame and one open file for each run.
const FRAME_BYTES: usize = 96 << 10;
const MAX_RUNS_MERGED: usize = 128;

pub(crate) struct Sorter {
    buffer_limit: usize,
    buffer: Vec<Batch>,
    buffered_bytes: usize,
    /// Oldest first, each with the number of merges that made it.
    runs: Vec<(u32, Batches)>,
    rows: u64,
}

impl Sorter {
    pub fn new(buffer_limit: usize) -> Self {
        Self { buffer_limit, buffer: Vec::new(), buffered_bytes: 0, runs: Vec::new(), rows: 0 }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn push(&mut self, batch: Batch) -> Result<(), Error> {
        if batch.rows.is_empty() {
            return Ok(());
        }
        self.rows += batch.rows.len() as u64;
        self.buffered_bytes += batch.allocated_bytes();
        self.buffer.push(batch);
        if self.buffered_bytes > self.buffer_limit {
            let mut run = (0, spill(self.sorted_buffer())?);
            while let Some(start) =
                self.runs.len().checked_sub(MAX_RUNS_MERGED - 1).filter(|&start| self.runs[start].0 == run.0)
            {
                let level = run.0 + 1;
                run = (
                    level,
                    spill(Merge::of_sorted(
                        self.runs.drain(start..).chain([run]).map(|(_, run)| run).collect(),
                    ))?,
                );
            }
            self.runs.push(run);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Batches, Error> {
        let last = self.sorted_buffer();
        // Beside other runs it goes to disk too, which frees the buffer for the rest of the job.
        let last = if self.runs.is_empty() { last } else { spill(last)? };
        Ok(Merge::of_sorted(self.runs.into_iter().map(|(_, run)| run).chain([last]).collect()))
    }

    fn sorted_buffer(&mut self) -> Batches {
        let buffer = std::mem::take(&mut self.buffer);
        self.buffered_bytes = 0;
        let places = buffer
            .iter()
            .zip(0u32..)
            .flat_map(|(batch, b)| batch.rows.iter().zip(0u32..).map(move |(row, r)| (row.time, b, r)));
        let mut order: Vec<_> = places.collect();
        order.sort_by_key(|&(time, ..)| time);
        let mut order = order.into_iter();
        Box::new(std::iter::from_fn(move || {
            let mut frame = Batch::recycled();
            while frame.bytes() < FRAME_BYTES
                && let Some((_, batch, row)) = order.next()
            {
                frame.push_from(&buffer[batch as usize], &buffer[batch as usize].rows[row as usize]);
            }
            (!frame.rows.is_empty()).then_some(Ok(frame))
        }))
    }
}

fn spill(batches: Batches) -> Result<Batches, Error> {
    let (mut file, mut frames, mut bytes) = (tempfile::tempfile().map_err(Error::Sort)?, 0, Vec::new());
    for batch in batches {
        write_frame(&mut file, &batch?, &mut bytes).map_err(Error::Sort)?;
        frames += 1;
    }
    file.rewind().map_err(Error::Sort)?;
    Ok(Box::new((0..frames).map(move |_| read_frame(&mut file).map_err(Error::Sort))))
}

fn write_frame(file: &mut File, batch: &Batch, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.clear();
    postcard::to_io(batch, &mut *bytes).map_err(io::Error::other)?;
    file.write_all(&(bytes.len() as u32).to_le_bytes())?;
    file.write_all(bytes)
}

fn read_frame(file: &mut File) -> io::Result<Batch> {
    let mut length = [0; 4];
    file.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    file.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use ebbway_records::{Decoder, Layout, Schema};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_a_stable_sort_in_memory(
            pieces in prop::collection::vec(prop::collection::vec(0..50u32, 0..12), 0..400),
            buffer_limit in prop::sample::select(vec![0, 3000, usize::MAX]),
        ) {
            let source = serde_json::json!({
                "name": "a", "format": "csv", "key": "id", "time": {"field": "t"}, "position": {"lat": "y", "lon": "x"},
            });
            let schema = Schema::new(&serde_json::from_value::<ebbway_crds::Source>(source).unwrap(), &[]).unwrap();
            let (layout, _) = Layout::detect(&schema, b"id,t,x,y\n", true).unwrap().unwrap();
            let (mut decoder, mut sorter) = (Decoder::new(schema, layout, 0, "test".into()), Sorter::new(buffer_limit));
            let mut expected = Vec::new();
            for piece in pieces {
                let start = expected.len();
                expected.extend(piece.iter().zip(start..).map(|(second, id)| (*second, format!("{id},{},1,2", 1_700_000_000 + second))));
                let text: String = expected[start..].iter().map(|(_, line)| format!("{line}\n")).collect();
                sorter.push(decoder.decode(Batch::of_text(text.as_bytes()), 1)).unwrap();
            }
            expected.sort_by_key(|(second, _)| *second);
            let batches: Vec<Batch> = sorter.finish().unwrap().map(Result::unwrap).collect();
            let sorted = batches.iter().flat_map(|batch| batch.rows.iter().map(|row| batch.text(row)));
            prop_assert!(sorted.eq(expected.iter().map(|(_, line)| line.as_bytes())));
        }
    }
}
