//! `7E header body checksum 7E`, with 7E and 7D escaped in between.

use crate::{Terminal, take, take_u16};

const DELIMITER: u8 = 0x7e;
const ESCAPE: u8 = 0x7d;
/// The longest header and body, with every byte escaped.
const MAX_FRAME_BYTES: usize = 2090;
pub(crate) const MAX_BODY_BYTES: usize = 1023;
const IN_PARTS: u16 = 1 << 13;
const LONG_HEADER: u16 = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("the frame is shorter than its header")]
    Short,
    #[error("the frame is longer than 2,092 bytes")]
    Long,
    #[error("the checksum is wrong")]
    Checksum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub message_id: u16,
    /// Only the header of 2019 has one.
    pub version: Option<u8>,
    pub terminal: Terminal,
    pub serial: u16,
    pub is_encrypted: bool,
    pub part: Option<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub total: u16,
    /// From 1.
    pub index: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub header: Header,
    pub body: &'a [u8],
}

fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum ^ byte)
}

impl<'a> Frame<'a> {
    /// Takes what is between the delimiters, which count for more than the length field.
    fn decode(wire: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Self, FrameError> {
        let bytes = if memchr::memchr(ESCAPE, wire).is_some() { unescape(wire, scratch) } else { wire };
        let (&stated, bytes) =
            bytes.split_last().filter(|(_, rest)| rest.len() >= 12).ok_or(FrameError::Short)?;
        if checksum(bytes) != stated {
            return Err(FrameError::Checksum);
        }
        Self::split(bytes).ok_or(FrameError::Short)
    }

    fn split(mut bytes: &'a [u8]) -> Option<Self> {
        let (message_id, properties) = (take_u16(&mut bytes)?, take_u16(&mut bytes)?);
        let after_serial =
            usize::from(properties) % (MAX_BODY_BYTES + 1) + if properties & IN_PARTS != 0 { 4 } else { 0 };
        // Some terminals set the flag on a short header.
        let is_long = properties & LONG_HEADER != 0 && bytes.len() != 8 + after_serial;
        let (version, mut number) = (if is_long { Some(*bytes.split_off_first()?) } else { None }, [0; 10]);
        let digits = &mut number[if is_long { 0 } else { 4 }..];
        digits.copy_from_slice(bytes.split_off(..digits.len())?);
        let serial = take_u16(&mut bytes)?;
        let part = match properties & IN_PARTS {
            0 => None,
            _ => take(&mut bytes).map(|[a, b, c, d]| {
                Some(Part { total: u16::from_be_bytes([a, b]), index: u16::from_be_bytes([c, d]) })
            })?,
        };
        let is_encrypted = properties >> 10 & 1 != 0;
        Some(Self {
            header: Header { message_id, version, terminal: Terminal(number), serial, is_encrypted, part },
            body: bytes,
        })
    }

    /// Appends it as it goes on the wire. The body may have up to 1,023 bytes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Header { message_id, version, terminal, serial, is_encrypted, part } = self.header;
        let flags =
            part.map_or(0, |_| IN_PARTS) | version.map_or(0, |_| LONG_HEADER) | u16::from(is_encrypted) << 10;
        let part =
            part.map(|Part { total, index }| (u32::from(total) << 16 | u32::from(index)).to_be_bytes());
        let pieces: [&[u8]; 7] = [
            &message_id.to_be_bytes(),
            &(flags | self.body.len() as u16).to_be_bytes(),
            version.as_slice(),
            &terminal.0[version.map_or(4, |_| 0)..],
            &serial.to_be_bytes(),
            part.as_slice().as_flattened(),
            self.body,
        ];
        out.reserve(32 + self.body.len());
        out.push(DELIMITER);
        let (start, mut sum) = (out.len(), 0);
        for piece in pieces {
            out.extend_from_slice(piece);
            sum ^= checksum(piece);
        }
        out.push(sum);
        if memchr::memchr2(DELIMITER, ESCAPE, &out[start..]).is_some() {
            for byte in out.split_off(start) {
                match byte {
                    ESCAPE | DELIMITER => out.extend([ESCAPE, byte - ESCAPE + 1]),
                    _ => out.push(byte),
                }
            }
        }
        out.push(DELIMITER);
    }
}

/// Some terminals do not escape a checksum of 7D.
fn unescape<'a>(mut wire: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    while let Some(&byte) = wire.split_off_first() {
        match (byte, wire) {
            (ESCAPE, [code @ (1 | 2), rest @ ..]) => {
                out.push(ESCAPE + code - 1);
                wire = rest;
            }
            _ => out.push(byte),
        }
    }
    out
}

/// Finds the frames in a stream, however it is cut. Between frames it holds no memory.
#[derive(Default)]
pub struct Reader {
    partial: Vec<u8>,
    is_skipping: bool,
    /// A stray delimiter makes two bad pieces out of one bad frame.
    follows_a_bad_piece: bool,
}

impl Reader {
    pub fn read(&mut self, mut bytes: &[u8], mut found: impl FnMut(Result<Frame, FrameError>)) {
        let mut scratch = Vec::new();
        while !bytes.is_empty() {
            let end = memchr::memchr(DELIMITER, bytes);
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            bytes = end.map_or(&[], |end| &bytes[end + 1..]);
            if !self.is_skipping && self.partial.len() + piece.len() > MAX_FRAME_BYTES {
                (self.partial, self.is_skipping) = (Vec::new(), true);
                self.report(Err(FrameError::Long), &mut found);
            }
            if self.is_skipping {
                self.is_skipping = end.is_none();
            } else if end.is_none() {
                self.partial.extend_from_slice(piece);
            } else if !self.partial.is_empty() {
                let whole = [&std::mem::take(&mut self.partial)[..], piece].concat();
                self.report(Frame::decode(&whole, &mut scratch), &mut found);
            } else if piece.is_empty() {
                self.follows_a_bad_piece = false;
            } else {
                self.report(Frame::decode(piece, &mut scratch), &mut found);
            }
        }
    }

    fn report(
        &mut self,
        result: Result<Frame, FrameError>,
        found: &mut impl FnMut(Result<Frame, FrameError>),
    ) {
        if !std::mem::replace(&mut self.follows_a_bad_piece, result.is_err()) || result.is_ok() {
            found(result);
        }
    }

    /// Reads a line that has one frame in hexadecimal, as logs and manuals print them.
    pub fn read_hex<T>(line: &[u8], found: impl FnOnce(Frame) -> T) -> Result<T, String> {
        let digits =
            || line.iter().copied().filter(|byte| !byte.is_ascii_whitespace() && !b":-".contains(byte));
        let bytes = hex::decode(line)
            .or_else(|_| hex::decode(Vec::from_iter(digits())))
            .map_err(|error| format!("it is not hexadecimal: {error}"))?;
        let wire = bytes
            .strip_prefix(&[DELIMITER])
            .and_then(|rest| rest.strip_suffix(&[DELIMITER]))
            .ok_or("a frame starts and ends with 7E")?;
        if wire.len() > MAX_FRAME_BYTES {
            return Err(FrameError::Long.to_string());
        }
        Frame::decode(wire, &mut Vec::new()).map(found).map_err(|error| error.to_string())
    }
}
