//! The fences as of one version. Those for every vehicle are in memory; the others are in the library.

use std::sync::Arc;

use compact_str::CompactString;
use ebbway_engine::{Attachments, Context};
use ebbway_geo::FenceSet;
use foldhash::HashSet;

#[derive(Clone)]
pub struct Catalogue(Arc<Contents>);

struct Contents {
    shared: FenceSet,
    shared_names: HashSet<CompactString>,
    own: Option<Arc<dyn Attachments>>,
    fingerprint: u64,
}

impl Catalogue {
    pub(crate) fn new(shared: FenceSet, own: Option<Arc<dyn Attachments>>, fingerprint: u64) -> Self {
        let shared_names = shared.fences().map(|fence| fence.name.clone()).collect();
        Self(Arc::new(Contents { shared, shared_names, own, fingerprint }))
    }

    /// Changes whenever a fence may have ceased to apply to a vehicle.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    pub(crate) fn attachments(&self) -> Option<Arc<dyn Attachments>> {
        self.0.own.clone()
    }

    /// The fences that apply to a vehicle: those for all, and its own.
    #[inline]
    pub(crate) fn sets<'a>(
        &'a self,
        context: &Context<'a>,
    ) -> impl Iterator<Item = &'a FenceSet> + Clone + use<'a> {
        [Some(&self.0.shared), context.attachment()].into_iter().flatten()
    }

    pub(crate) fn applies(&self, name: &str, context: &Context) -> bool {
        self.0.shared_names.contains(name)
            || context
                .attachment::<FenceSet>()
                .is_some_and(|own| own.fences().any(|fence| fence.name == name))
    }
}
