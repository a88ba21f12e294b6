//! How a log is cut into files. The first writer to claim the span from some offset decides where it ends, and any other
//! writes the same files. So a crash or an old owner can put no record in two of them.

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectStoreExt, PutMode, path::Path};

use crate::{Archive, Error};

pub struct Spans {
    archive: Archive,
    folder: Path,
}

impl Archive {
    pub fn spans(&self, source: &str, log: &str) -> Spans {
        Spans { archive: self.clone(), folder: Path::from_iter([".spans", source, log]) }
    }
}

impl Spans {
    fn path(&self, start: i64) -> Path {
        self.folder.clone().join(format!("{start:020}"))
    }

    /// Returns the first claim to the span that starts here, which may be `ours`.
    pub async fn claim(&self, start: i64, ours: Vec<u8>) -> Result<Bytes, Error> {
        let ours = Bytes::from(ours);
        match self.archive.0.put_opts(&self.path(start), ours.clone().into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => self.get(start).await,
            result => Ok(result.map(|_| ours)?),
        }
    }

    /// The start of the last span and its claim, if it starts after `after`. Its files may be missing.
    pub async fn last(&self, after: Option<i64>) -> Result<Option<(i64, Bytes)>, Error> {
        let after = after.map_or_else(|| self.folder.clone(), |after| self.path(after));
        let claims = self.archive.0.list_with_offset(Some(&self.folder), &after);
        let last = claims.try_fold(None, async |last, claim| {
            Ok(last.max(claim.location.filename().and_then(|name| name.parse().ok())))
        });
        match last.await? {
            Some(start) => Ok(Some((start, self.get(start).await?))),
            None => Ok(None),
        }
    }

    async fn get(&self, start: i64) -> Result<Bytes, Error> {
        Ok(self.archive.0.get(&self.path(start)).await?.bytes().await?)
    }
}
