//! Stored bytes that start with the version of their format.

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format {found}, and this version reads format {known}")]
    Version { found: u8, known: u8 },
    #[error("it is damaged")]
    Damaged(#[from] postcard::Error),
}

pub fn encode<T: Serialize>(version: u8, value: &T) -> Result<Vec<u8>, FormatError> {
    Ok(postcard::to_stdvec(&(version, value))?)
}

pub fn decode<'a, T: Deserialize<'a>>(version: u8, bytes: &'a [u8]) -> Result<T, FormatError> {
    Ok(postcard::from_bytes(after_version(bytes, version)?)?)
}

pub fn after_version(bytes: &[u8], known: u8) -> Result<&[u8], FormatError> {
    match postcard::take_from_bytes(bytes)? {
        (found, rest) if known == found => Ok(rest),
        (found, _) => Err(FormatError::Version { found, known }),
    }
}
