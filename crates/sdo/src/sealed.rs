//! Stored values end in a checksum of their key and bytes. Damaged state may still decode, and would then give wrong results.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Checkpoint, Key};

pub(crate) const SEAL_BYTES: usize = 4;
/// What a checkpoint's header goes by.
const HEADER: &str = "\0header";

#[derive(Debug, thiserror::Error)]
#[error("the stored value of {:?} is damaged: its checksum is wrong", .0.trim_start_matches(crate::ANNEX))]
pub struct Damaged(Key);

fn checksum(key: &str, bytes: &[u8]) -> [u8; SEAL_BYTES] {
    (xxh3_64_with_seed(bytes, xxh3_64(key.as_bytes())) as u32).to_le_bytes()
}

fn open(key: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>, Damaged> {
    let sound = bytes.split_last_chunk().filter(|&(value, seal)| checksum(key, value) == *seal);
    bytes.truncate(sound.ok_or_else(|| Damaged(key.into()))?.0.len());
    Ok(bytes)
}

pub fn seal(mut checkpoint: Checkpoint) -> Checkpoint {
    let objects =
        checkpoint.objects.iter_mut().filter_map(|(key, bytes)| Some((key.as_str(), bytes.as_mut()?)));
    for (key, bytes) in objects.chain([(HEADER, &mut checkpoint.header)]) {
        bytes.reserve_exact(SEAL_BYTES);
        bytes.extend(checksum(key, bytes));
    }
    checkpoint
}

pub fn open_header(header: Option<Vec<u8>>) -> Result<Option<Vec<u8>>, Damaged> {
    header.map(|bytes| open(HEADER, bytes)).transpose()
}

/// `loaded` is a store's answer for `keys`.
pub fn open_all(keys: &[Key], loaded: Vec<Option<Vec<u8>>>) -> Result<Vec<Option<Vec<u8>>>, Damaged> {
    loaded.into_iter().zip(keys).map(|(bytes, key)| bytes.map(|bytes| open(key, bytes)).transpose()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_any_cut_and_another_key_are_noticed() {
        let objects = vec![("car".into(), Some(b"state".to_vec()))];
        let bytes = seal(Checkpoint { objects, ..Checkpoint::default() }).objects.remove(0).1.unwrap();
        assert_eq!(open("car", bytes.clone()).unwrap(), b"state");
        assert!(open("van", bytes.clone()).unwrap_err().to_string().contains("\"van\" is damaged"));
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(open("car", flipped).is_err() && open("car", bytes[..bit / 8].into()).is_err());
        }
    }
}
