//! Turns the lines of a log in a device's own format into JSON as they are read.

use std::{
    io::{self, BufRead, BufReader, Read},
    sync::Arc,
};

/// A longer line is cut into several, which are all unreadable.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Appends a line's records, with a line feed between them.
pub type Translate = Box<dyn FnMut(&[u8], &mut Vec<u8>) + Send>;
/// A file may be read several times, each from its start.
pub type Translator = Arc<dyn Fn() -> Translate + Send + Sync>;

pub(crate) struct Translated<R> {
    lines: BufReader<R>,
    translate: Translate,
    ready: io::Cursor<Vec<u8>>,
}

impl<R: Read> Translated<R> {
    pub fn new(text: R, translate: Translate) -> Self {
        Self { lines: BufReader::with_capacity(64 << 10, text), translate, ready: Default::default() }
    }
}

impl<R: Read> Read for Translated<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ready.fill_buf()?.is_empty() {
            self.ready.set_position(0);
            let (ready, mut line) = (self.ready.get_mut(), Vec::new());
            ready.clear();
            // A live input is not waited for while there is something to give.
            while (ready.is_empty() || self.lines.buffer().contains(&b'\n'))
                && (&mut self.lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0
            {
                (self.translate)(line.trim_ascii(), ready);
                ready.push(b'\n');
                line.clear();
            }
        }
        self.ready.read(out)
    }
}
