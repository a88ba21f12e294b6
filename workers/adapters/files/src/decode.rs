//! Decodes one input on several threads, keeping its order.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
    thread,
};

use crossbeam_channel::bounded;
use ebbway_crds::DateOrder;
use ebbway_records::{Decoder, HeaderError, Layout, Timestamp};

use crate::{
    Batches, Error, Input,
    pieces::{Piece, Pieces},
    progress::Counter,
};

/// `None` for an empty input.
pub(crate) struct Decoding(Option<(Arc<str>, Pieces, Layout, Decoder)>);

impl Decoding {
    pub fn open(input: &Input, index: u16, counter: Counter) -> Result<Self, Error> {
        let mut pieces = input.pieces(counter)?;
        match pieces.layout(&input.schema).map_err(|error| input.unreadable(error))? {
            Ok(layout) => {
                let decoder = Decoder::new(input.schema.clone(), layout.clone(), index, input.name.clone());
                Ok(Self(Some((input.name.clone(), pieces, layout, decoder))))
            }
            Err(HeaderError::Empty) => Ok(Self(None)),
            Err(source) => Err(Error::Header { input: input.name.clone(), source }),
        }
    }

    pub fn batches(self, threads: usize) -> Batches {
        let input = self.0.as_ref().map(|(input, ..)| input.clone()).unwrap_or_default();
        let batches = self.map(threads, |decoder, piece| {
            if piece.is_too_long {
                return Ok(decoder.reject_long_line(&piece.batch.text, piece.first_line));
            }
            let batch = decoder.decode(piece.batch, piece.first_line);
            decoder.check_for_another_header(&batch).map(|()| batch)
        });
        Box::new(
            batches.map(move |batch| batch?.map_err(|source| Error::Header { input: input.clone(), source })),
        )
    }

    pub fn find_date_order(self) -> Result<Option<DateOrder>, Error> {
        let Some((input, mut pieces, layout, mut decoder)) = self.0 else { return Ok(None) };
        while let Some(piece) =
            pieces.next(&layout).map_err(|source| Error::Read { input: input.clone(), source })?
        {
            if let ControlFlow::Break(order) = decoder.find_date_order(&piece.batch.text) {
                return Ok(order);
            }
        }
        Ok(None)
    }

    pub fn check_sorted(self, threads: usize) -> Result<bool, Error> {
        let spans = self.map(threads, |decoder, piece| {
            let (mut first, mut last, mut is_sorted) = (Timestamp::MAX, Timestamp::MIN, true);
            decoder.times(&piece.batch.text, |time| {
                (first, last, is_sorted) = (first.min(time), time, is_sorted && last <= time)
            });
            is_sorted.then_some((first, last))
        });
        let mut reached = Timestamp::MIN;
        for span in spans {
            match span? {
                Some((first, last)) if reached <= first => reached = reached.max(last),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Each thread reads a piece and then works on it, while the piece is still in its core's cache.
    fn map<T: Send + 'static>(
        self,
        threads: usize,
        work: fn(&mut Decoder, Piece) -> T,
    ) -> impl Iterator<Item = Result<T, Error>> {
        let (queue, results) = bounded(threads - 1);
        if let Some((input, pieces, layout, decoder)) = self.0 {
            let source = Arc::new(Mutex::new(Some(pieces)));
            for _ in 0..threads {
                let (source, queue, input, layout, mut decoder) =
                    (source.clone(), queue.clone(), input.clone(), layout.clone(), decoder.clone());
                thread::spawn(move || -> Option<()> {
                    loop {
                        let (result, place) = bounded(1);
                        let mut pieces = source.lock().ok()?;
                        let piece =
                            pieces.as_mut()?.next(&layout).inspect_err(|_| *pieces = None).transpose()?;
                        // The place in the queue is taken under the lock, which keeps the order.
                        queue.send(place).ok()?;
                        drop(pieces);
                        let unreadable = |source| Error::Read { input: input.clone(), source };
                        result.send(piece.map(|piece| work(&mut decoder, piece)).map_err(unreadable)).ok()?;
                    }
                });
            }
        }
        results.into_iter().map(|place| place.recv().expect("a thread that takes a place fills it"))
    }
}
