//! Raw records as Parquet, in `SOURCE/day=YYYY-MM-DD/NAME.parquet` under a folder or an S3 prefix.
//!
//! A file appears whole or not at all, and writing the same records under the same name again changes nothing.

mod file;
mod spans;

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;
use ebbway_crds::Secrets;
use ebbway_records::Timestamp;
pub use file::{Record, Records, Stored, read};
use futures::TryStreamExt;
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder, local::LocalFileSystem, path::Path,
    prefix::PrefixStore,
};
pub use spans::Spans;

/// Other tools read it as null.
const NO_DAY: &str = "day=__HIVE_DEFAULT_PARTITION__";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Secret(io::Error),
    #[error("cannot use the archive's folder")]
    Folder(#[source] io::Error),
    #[error("cannot use the archive")]
    Store(#[from] object_store::Error),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("it has no column `{0}` of the right type")]
    Column(&'static str),
}

#[derive(Clone)]
pub struct Archive(Arc<dyn ObjectStore>);

/// Days are those of UTC.
fn day_of(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_microsecond(time.0).unwrap_or(if time.0 < 0 {
        jiff::Timestamp::MIN
    } else {
        jiff::Timestamp::MAX
    });
    format!("day={}", jiff::tz::Offset::UTC.to_datetime(time).date())
}

impl Archive {
    pub fn open(spec: &ebbway_crds::Archive, secrets: &dyn Secrets) -> Result<Self, Error> {
        let Some(location) = spec.location.strip_prefix("s3://") else {
            // Positions are personal data.
            let mut folder = std::fs::DirBuilder::new();
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700)
                .recursive(true)
                .create(&spec.location)
                .map_err(Error::Folder)?;
            return Ok(Self(Arc::new(LocalFileSystem::new_with_prefix(&spec.location)?.with_fsync(true))));
        };
        let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
        let mut s3 = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(RetryConfig { max_retries: 3, ..RetryConfig::default() });
        if let Some(endpoint) = &spec.endpoint {
            s3 = s3.with_endpoint(endpoint).with_allow_http(endpoint.starts_with("http:"));
        }
        if let Some(region) = &spec.region {
            s3 = s3.with_region(region);
        }
        if let (Some(id), Some(key)) = (&spec.access_key_id, &spec.secret_access_key) {
            s3 = s3
                .with_access_key_id(secrets.read(id).map_err(Error::Secret)?)
                .with_secret_access_key(secrets.read(key).map_err(Error::Secret)?);
        }
        Ok(Self(Arc::new(PrefixStore::new(s3.build()?, prefix))))
    }

    /// Writes a file for each day. Within a day, the order of names is that of the records.
    pub async fn write(&self, source: &str, name: &str, records: &Records) -> Result<(), Error> {
        for (day, file) in records.files() {
            let path =
                Path::from_iter([source, &day.map_or(NO_DAY.into(), day_of), &format!("{name}.parquet")]);
            self.0.put(&path, file?.into()).await?;
        }
        Ok(())
    }

    /// The paths of those that may have records of a period, in their order.
    pub async fn files(&self, source: &str, period: &Range<Timestamp>) -> Result<Vec<String>, Error> {
        let (days, mut files) =
            (day_of(period.start)..=day_of(Timestamp(period.end.0.saturating_sub(1))), Vec::new());
        for folder in self.0.list_with_delimiter(Some(&source.into())).await?.common_prefixes {
            if folder.filename().is_some_and(|day| day == NO_DAY || days.contains(&day.to_owned())) {
                let found: Vec<_> = self.0.list(Some(&folder)).try_collect().await?;
                let found = found.into_iter().filter(|file| file.location.extension() == Some("parquet"));
                files.extend(found.map(|file| file.location.to_string()));
            }
        }
        files.sort();
        Ok(files)
    }

    pub async fn fetch(&self, path: &str) -> Result<Bytes, Error> {
        let path = Path::parse(path).map_err(object_store::Error::from)?;
        Ok(self.0.get(&path).await?.bytes().await?)
    }
}
