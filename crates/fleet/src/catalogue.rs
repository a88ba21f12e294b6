//! All fences. Those for every vehicle are in memory; the others are in the [`Library`].

use std::sync::Arc;

use compact_str::CompactString;
use ebbway_engine::{Attachments, Context};
use ebbway_geo::{Fence, FenceSet, Shape, geojson::Feature};
use ebbway_records::canonical_key;
use ebbway_sdo::{Cause, Store};
use foldhash::HashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::library::{Library, LibraryWriter};

#[derive(Clone)]
pub struct Catalogue(Arc<Contents>);

struct Contents {
    shared: FenceSet,
    shared_names: HashSet<CompactString>,
    library: Option<Arc<Library>>,
    fingerprint: u64,
}

impl Catalogue {
    /// Changes when a fence is added, removed or given to other vehicles.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    pub(crate) fn attachments(&self) -> Option<Arc<dyn Attachments>> {
        self.0.library.clone().map(|library| library as _)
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

pub struct CatalogueBuilder {
    shared: Vec<(Fence, Arc<Shape>)>,
    library: LibraryWriter,
    fingerprint: u64,
}

impl CatalogueBuilder {
    /// `store` takes the fences that are for some vehicles only. It must have none yet.
    pub async fn new(store: Arc<dyn Store>) -> Result<Self, Cause> {
        Ok(Self { shared: Vec::new(), library: LibraryWriter::new(store).await?, fingerprint: 0 })
    }

    pub async fn add(&mut self, Feature { fence, parts, vehicles }: Feature) -> Result<(), Cause> {
        let fence = Fence { name: canonical_key(&fence.name).as_ref().into(), ..fence };
        // A sum, so that the order of the fences does not matter.
        let name = xxh3_64(fence.name.as_bytes());
        let Some(vehicles) = vehicles else {
            self.fingerprint = self.fingerprint.wrapping_add(name);
            self.shared.extend(parts.iter().map(|part| (fence.clone(), Arc::new(Shape::new(part)))));
            return Ok(());
        };
        let shapes = parts.iter().map(|part| self.library.add_shape(part)).collect::<Result<Vec<_>, _>>()?;
        for vehicle in &vehicles {
            let key = canonical_key(vehicle);
            self.fingerprint = self.fingerprint.wrapping_add(xxh3_64_with_seed(key.as_bytes(), name));
            self.library.assign(&key, &fence, &shapes, vehicles.len()).await?;
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<Catalogue, Cause> {
        Ok(Catalogue(Arc::new(Contents {
            shared_names: self.shared.iter().map(|(fence, _)| fence.name.clone()).collect(),
            shared: self.shared.into_iter().collect(),
            library: self.library.finish().await?.map(Arc::new),
            fingerprint: self.fingerprint,
        })))
    }
}
