use std::{any::Any, sync::Arc};

use async_trait::async_trait;
use ebbway_sdo::{Cause, Key};

/// Read-only data about one key, such as a vehicle's own fences. It is in memory only while the key's state is.
#[derive(Clone)]
pub struct Attachment {
    pub value: Arc<dyn Any + Send + Sync>,
    pub bytes: usize,
}

#[async_trait]
pub trait Attachments: Send + Sync {
    /// The attachments of `keys`, in that order.
    async fn load(&self, keys: &[Key]) -> Result<Vec<Option<Attachment>>, Cause>;
}
