//! All fences with their history, since partitions take each edit at a pace of their own.
//!
//! The fences of the spec are version 0. Each edit has a higher version than the one before.

use std::sync::Arc;

use compact_str::CompactString;
use ebbway_geo::{Fence, Shape, geojson::Feature};
use ebbway_records::canonical_key;
use ebbway_sdo::{Cause, Key, Store};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    Catalogue,
    library::{Entry, Library, LibraryWriter, OwnFences, Part},
};

/// A change to a running topology.
#[derive(Debug, Serialize, Deserialize)]
pub enum Edit {
    /// Replaces all fences of this name. With no features it removes them.
    SetFence {
        name: CompactString,
        features: Vec<Feature>,
    },
    /// Gives more vehicles a fence that an edit has set for some.
    Assign {
        name: CompactString,
        vehicles: Vec<Key>,
    },
    Unassign {
        name: CompactString,
        vehicles: Vec<Key>,
    },
    /// Takes all its own fences from a vehicle. Its partition removes its state.
    RemoveVehicle {
        key: Key,
    },
}

impl Edit {
    pub fn removed_vehicle(&self) -> Option<&Key> {
        if let Self::RemoveVehicle { key } = self { Some(key) } else { None }
    }
}

pub struct Registry {
    library: Arc<Library>,
    writer: LibraryWriter,
    spec_shared: Vec<(Fence, Arc<Shape>)>,
    spec_fingerprint: u64,
    spec_has_own: bool,
    edited_shared: Vec<Part>,
    /// What each edited name now has of parts that are for some vehicles.
    edited: HashMap<CompactString, Vec<Part>>,
    /// The versions at which a fence may have ceased to apply to a vehicle.
    narrowings: Vec<u64>,
    latest: Option<(u64, Catalogue)>,
}

impl Registry {
    /// `store` takes the fences that need not be in memory. It must have none yet.
    pub async fn new(store: Arc<dyn Store>) -> Result<Self, Cause> {
        let library = Arc::new(Library::open(store).await?);
        Ok(Self {
            writer: LibraryWriter::new(library.clone()),
            library,
            spec_shared: Vec::new(),
            spec_fingerprint: 0,
            spec_has_own: false,
            edited_shared: Vec::new(),
            edited: HashMap::default(),
            narrowings: Vec::new(),
            latest: None,
        })
    }

    /// Adds a fence of the spec, before any edit.
    pub async fn add(&mut self, mut feature: Feature) -> Result<(), Cause> {
        feature.fence.name = canonical_key(&feature.fence.name).as_ref().into();
        let name = xxh3_64(feature.fence.name.as_bytes());
        // A sum, so that the order of the fences does not matter.
        let keys = feature
            .vehicles
            .iter()
            .flatten()
            .map(|vehicle| xxh3_64_with_seed(canonical_key(vehicle).as_bytes(), name));
        let shared = feature.vehicles.is_none().then_some(name);
        self.spec_fingerprint = keys.chain(shared).fold(self.spec_fingerprint, u64::wrapping_add);
        match &feature.vehicles {
            None => self
                .spec_shared
                .extend(feature.parts.iter().map(|part| (feature.fence.clone(), Arc::new(Shape::new(part))))),
            Some(vehicles) => {
                self.spec_has_own = true;
                let parts = self.writer.add_shapes(&feature, 0).await?;
                self.assign(&parts, vehicles, 0).await?;
            }
        }
        Ok(())
    }

    /// Names must be canonical, as keys are.
    pub async fn apply(&mut self, version: u64, edit: &Edit) -> Result<(), Cause> {
        match edit {
            Edit::SetFence { name, features } => {
                let (mut is_shared, mut own) = (false, Vec::new());
                for feature in features {
                    let parts = self.writer.add_shapes(feature, version).await?;
                    if let Some(vehicles) = &feature.vehicles {
                        self.assign(&parts, vehicles, version).await?;
                        own.extend(parts);
                    } else {
                        is_shared = true;
                        self.edited_shared.extend(parts);
                    }
                }
                self.library.supersede(name, version);
                let may_be_in_the_spec =
                    self.spec_has_own || self.spec_shared.iter().any(|(fence, _)| fence.name == *name);
                let existed = self.edited.insert(name.clone(), own).is_some() || may_be_in_the_spec;
                self.narrowings.extend((existed && !is_shared).then_some(version));
            }
            Edit::Assign { name, vehicles } => {
                let parts = self.edited.get(name).cloned().unwrap_or_default();
                self.revoke(Some(name), vehicles, version).await?;
                self.assign(&parts, vehicles, version).await?;
            }
            Edit::Unassign { name, vehicles } => {
                self.revoke(Some(name), vehicles, version).await?;
                self.narrowings.push(version);
            }
            Edit::RemoveVehicle { key } => self.revoke(None, std::slice::from_ref(key), version).await?,
        }
        Ok(())
    }

    pub async fn catalogue(&mut self, version: u64) -> Result<Catalogue, Cause> {
        if let Some((_, catalogue)) = self.latest.as_ref().filter(|(latest, _)| *latest == version) {
            return Ok(catalogue.clone());
        }
        self.writer.flush().await?;
        let in_force = |name: &str, since: u64| self.library.is_in_force(name, since, version);
        let edited: Vec<&Part> =
            self.edited_shared.iter().filter(|part| in_force(&part.fence.name, part.since)).collect();
        let shapes = self.library.shapes(edited.iter().map(|part| part.shape).collect()).await?;
        let of_the_spec = self.spec_shared.iter().filter(|(fence, _)| in_force(&fence.name, 0)).cloned();
        let shared = of_the_spec
            .chain(edited.iter().map(|part| (part.fence.clone(), shapes[&part.shape].clone())))
            .collect();
        let own = self
            .writer
            .has_assigned
            .then(|| Arc::new(OwnFences { library: self.library.clone(), version }) as _);
        let narrowed = self.narrowings.iter().rfind(|&&narrowed| narrowed <= version).unwrap_or(&0);
        let catalogue = Catalogue::new(shared, own, self.spec_fingerprint ^ narrowed);
        Ok(self.latest.insert((version, catalogue)).1.clone())
    }

    async fn assign(&mut self, parts: &[Part], vehicles: &[Key], since: u64) -> Result<(), Cause> {
        for vehicle in vehicles {
            for part in parts {
                let entry = Entry::Assigned { part: Part { since, ..part.clone() }, sharers: vehicles.len() };
                self.writer.append(&canonical_key(vehicle), &entry).await?;
            }
        }
        Ok(())
    }

    async fn revoke(
        &mut self,
        name: Option<&CompactString>,
        vehicles: &[Key],
        since: u64,
    ) -> Result<(), Cause> {
        for vehicle in vehicles {
            self.writer
                .append(&canonical_key(vehicle), &Entry::Revoked { name: name.cloned(), since })
                .await?;
        }
        Ok(())
    }
}
