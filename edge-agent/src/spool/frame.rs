//! One write to a spool. All numbers are little-endian, so it reads the same on any machine.
//!
//! ```text
//! "EbS" | checksum: u32 | version: 1 | length: u32 | first: u64 | count: u32 | an LZ4 block, after its size: u32
//! ```
//!
//! The checksum is the low half of XXH3 over all that follows it.

use std::{fs::File, io, os::unix::fs::FileExt};

use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 3] = b"EbS";
const VERSION: u8 = 1;
const HEADER: usize = 24;
const SEARCH_STEP: usize = 4096;

/// The items with the numbers `first..first + count`.
#[derive(Debug, PartialEq)]
pub struct Frame {
    pub first: u64,
    pub count: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn end(&self) -> u64 {
        self.first + u64::from(self.count)
    }
}

pub fn encode(first: u64, count: u32, payload: &[u8]) -> Vec<u8> {
    let block = lz4_flex::block::compress_prepend_size(payload);
    let length = (block.len() as u32).to_le_bytes();
    let mut bytes =
        [&MAGIC[..], &[0; 4], &[VERSION], &length, &first.to_le_bytes(), &count.to_le_bytes(), &block]
            .concat();
    let checksum = xxh3_64(&bytes[7..]) as u32;
    bytes[3..7].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

/// The frame that starts at `offset`, if a sound one does, and where it ends.
fn read_at(file: &File, offset: u64, size: u64) -> io::Result<Option<(Frame, u64)>> {
    let mut bytes = vec![0; HEADER];
    file.read_exact_at(&mut bytes, offset)?;
    let length = u32::from_le_bytes(field(&bytes, 8));
    let end = offset + HEADER as u64 + u64::from(length);
    if !bytes.starts_with(MAGIC) || end > size {
        return Ok(None);
    }
    bytes.resize(HEADER + length as usize, 0);
    file.read_exact_at(&mut bytes[HEADER..], offset + HEADER as u64)?;
    if xxh3_64(&bytes[7..]) as u32 != u32::from_le_bytes(field(&bytes, 3)) {
        return Ok(None);
    }
    if bytes[7] != VERSION {
        return Err(io::Error::other(format!(
            "it has format {}, and this version reads format {VERSION}",
            bytes[7]
        )));
    }
    let (first, count) = (u64::from_le_bytes(field(&bytes, 12)), u32::from_le_bytes(field(&bytes, 20)));
    Ok(lz4_flex::block::decompress_size_prepended(&bytes[HEADER..])
        .ok()
        .map(|payload| (Frame { first, count, payload }, end)))
}

/// The first sound frame from `offset` on, and where it ends. Damage costs only the frames that it is in.
pub fn find(file: &File, mut offset: u64, size: u64) -> io::Result<Option<(Frame, u64)>> {
    while offset + HEADER as u64 <= size {
        if let Some(found) = read_at(file, offset, size)? {
            return Ok(Some(found));
        }
        let mut bytes = vec![0; (size - offset - 1).min(SEARCH_STEP as u64) as usize];
        file.read_exact_at(&mut bytes, offset + 1)?;
        offset += 1 + memchr::memchr(MAGIC[0], &bytes).unwrap_or(bytes.len()) as u64;
    }
    Ok(None)
}
