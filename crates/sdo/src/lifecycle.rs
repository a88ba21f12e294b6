use crate::Cause;

/// The application's side of an object's life.
pub trait Lifecycle {
    type Object;

    fn create(&mut self, key: &str) -> Self::Object;

    /// Appends the object's stored form to `bytes`.
    fn save(&self, object: &Self::Object, bytes: &mut Vec<u8>) -> Result<(), Cause>;

    /// Rebuilds an object from what `save` wrote, and regains what it held.
    fn activate(&mut self, key: &str, bytes: &[u8]) -> Result<Self::Object, Cause>;

    /// Receives an object that leaves memory, to release what it holds.
    fn passivate(&mut self, _key: &str, _object: Self::Object) {}

    /// The memory that the object holds beyond its own size, for [`Limits::max_bytes`](crate::Limits::max_bytes).
    fn heap_bytes(&self, _object: &Self::Object) -> usize {
        0
    }
}
