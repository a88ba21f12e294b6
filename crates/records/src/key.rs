use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub const MAX_KEY_BYTES: usize = 1024;

/// One spelling for keys that look the same: trimmed, with composed accents and plain spaces.
pub fn canonical_key(key: &str) -> Cow<'_, str> {
    let key = key.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}');
    if key.is_ascii() { key.into() } else { key.nfc().map(|c| if c == '\u{a0}' { ' ' } else { c }).collect() }
}

/// The murmur2 hash by which Kafka's Java clients choose a key's partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        const MULTIPLIER: u32 = 0x5bd1_e995;
        let (words, tail) = key.as_chunks();
        let mut hash = 0x9747_b28c ^ key.len() as u32;
        for &word in words {
            let word = u32::from_le_bytes(word).wrapping_mul(MULTIPLIER);
            hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ word >> 24).wrapping_mul(MULTIPLIER);
        }
        if !tail.is_empty() {
            let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            hash = (hash ^ word).wrapping_mul(MULTIPLIER);
        }
        hash = (hash ^ hash >> 13).wrapping_mul(MULTIPLIER);
        Self(hash ^ hash >> 15)
    }

    #[inline]
    pub fn partition(self, partitions: u16) -> u16 {
        ((self.0 & 0x7fff_ffff) % u32::from(partitions)) as u16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_is_that_of_java_clients() {
        for (key, hash) in [
            ("21", -973_932_308),
            ("foobar", -790_332_482),
            ("abc", 479_470_107),
            ("a-little-bit-long-string", -985_981_536),
        ] {
            assert_eq!(KeyHash::of(key.as_bytes()).0 as i32, hash, "{key}");
        }
    }
}
