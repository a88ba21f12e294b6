//! Turns the lines of a log in a device's own format into JSON as they are read.

use std::{
    io::{self, BufRead, BufReader, Read},
    sync::Arc,
};

use ebbway_records::MAX_LINE_BYTES;

/// Appends a line's records, with a line feed between them.
pub type Translate = Box<dyn FnMut(&[u8], &mut Vec<u8>) + Send>;
/// A file may be read several times, each from its start.
pub type Translator = Arc<dyn Fn() -> Translate + Send + Sync>;

/// Reads up to a line feed or a carriage return, or `most` bytes. Returns whether there was anything.
pub fn read_line(text: &mut impl BufRead, line: &mut Vec<u8>, most: usize) -> io::Result<bool> {
    line.clear();
    while line.len() < most && !line.ends_with(b"\n") && !line.ends_with(b"\r") {
        let bytes = text.fill_buf()?;
        let length = line_length(bytes).min(most - line.len());
        if length == 0 {
            break;
        }
        line.extend_from_slice(&bytes[..length]);
        text.consume(length);
    }
    Ok(!line.is_empty())
}

/// Of the first line in `bytes` with its end, or else of all of them.
pub fn line_length(bytes: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', bytes)
        .map_or(bytes.len(), |end| end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")))
}

/// A line that is too long is cut into several, which are all unreadable.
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
            while (ready.is_empty() || line_length(self.lines.buffer()) < self.lines.buffer().len())
                && read_line(&mut self.lines, &mut line, MAX_LINE_BYTES)?
            {
                (self.translate)(line.trim_ascii(), ready);
                ready.push(b'\n');
            }
        }
        self.ready.read(out)
    }
}
