use redb::{BackendError, StorageBackend, backends::FileBackend};

/// A file with no name. Nothing will open it again, so it is never synced.
#[derive(Debug)]
pub(crate) struct Backend(FileBackend);

impl Backend {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(FileBackend::new(tempfile::tempfile()?)))
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.write(offset, data)
    }
}
