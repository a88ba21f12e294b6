//! Writes a library. What it writes depends only on the edits, so any editor can go on where another has stopped.

use std::sync::Arc;

use compact_str::CompactString;
use ebbway_geo::geojson::Feature;
use ebbway_records::canonical_key;
use ebbway_sdo::{Cause, Checkpoint, Key, Lease, sealed, versioned};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::library::{
    self, Entry, FORMAT_VERSION, Library, Named, Part, SUMMARY, Summary, VERSION, name_key, shape_key,
    vehicle_key,
};

/// A change to a running topology. Names must be canonical, as keys are.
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

    fn name(&self) -> Option<&CompactString> {
        match self {
            Self::SetFence { name, .. } | Self::Assign { name, .. } | Self::Unassign { name, .. } => {
                Some(name)
            }
            Self::RemoveVehicle { .. } => None,
        }
    }
}

/// After an error, claim the library anew.
pub struct Editor {
    library: Arc<Library>,
    lease: Lease,
    pub summary: Summary,
    shapes: HashMap<Key, Vec<u8>>,
    /// What is to be added to each vehicle's.
    entries: HashMap<Key, Vec<u8>>,
    names: HashMap<CompactString, Named>,
    buffered_bytes: usize,
}

impl Editor {
    /// It shuts any other editor out.
    pub async fn claim(library: Arc<Library>) -> Result<Self, Cause> {
        let lease = library.store.claim(&library.shard).await?.lease;
        let summary = library::versioned_or_default(library.load(&lease, &[SUMMARY]).await?.pop().flatten())?;
        let (shapes, entries, names) = Default::default();
        Ok(Self { library, lease, summary, shapes, entries, names, buffered_bytes: 0 })
    }

    /// Each edit has a higher version than the one before. `may_be_in_the_spec` is asked about names.
    pub(crate) async fn apply(
        &mut self,
        edits: &[(u64, Edit)],
        may_be_in_the_spec: impl Fn(&str) -> bool,
    ) -> Result<(), Cause> {
        let names = Vec::from_iter(
            edits.iter().filter_map(|(_, edit)| edit.name()).filter(|name| !self.names.contains_key(*name)),
        );
        let keys = Vec::from_iter(names.iter().map(|name| name_key(name)));
        for (name, bytes) in names.into_iter().zip(self.library.load(&self.lease, &keys).await?) {
            self.names.insert(name.clone(), library::named(bytes)?);
        }
        for &(version, ref edit) in edits {
            match edit {
                Edit::SetFence { name, features } => {
                    self.set_fence(name, features, version, may_be_in_the_spec(name))?
                }
                Edit::Assign { name, vehicles } => {
                    self.revoke(Some(name), vehicles, version)?;
                    self.assign(&self.names[name].own_parts.clone(), vehicles, version)?;
                }
                Edit::Unassign { name, vehicles } => {
                    self.revoke(Some(name), vehicles, version)?;
                    self.narrow(version);
                }
                Edit::RemoveVehicle { key } => {
                    self.revoke(None, std::slice::from_ref(key), version)?;
                    self.summary.removed_vehicles.push((version, key.clone()));
                }
            }
        }
        Ok(())
    }

    fn set_fence(
        &mut self,
        name: &CompactString,
        features: &[Feature],
        version: u64,
        may_be_in_the_spec: bool,
    ) -> Result<(), Cause> {
        let Named { mut replaced_at, has_shared_parts, .. } = self.names.remove(name).unwrap_or_default();
        if has_shared_parts {
            let replaced = self.summary.shared.iter_mut().filter(|(part, _)| part.fence.name == *name);
            replaced.for_each(|(_, until)| _ = until.get_or_insert(version));
        }
        let (mut own_parts, has_shared_parts) =
            (Vec::new(), features.iter().any(|feature| feature.vehicles.is_none()));
        for feature in features {
            let parts = self.add(feature, version)?;
            match feature.vehicles {
                Some(_) => own_parts.extend(parts),
                None => self.summary.shared.extend(parts.into_iter().map(|part| (part, None))),
            }
        }
        if (may_be_in_the_spec || !replaced_at.is_empty()) && !has_shared_parts {
            self.narrow(version);
        }
        replaced_at.push(version);
        self.names.insert(name.clone(), Named { replaced_at, has_shared_parts, own_parts });
        Ok(())
    }

    /// Stores its shapes, and gives it to its vehicles.
    pub(crate) fn add(&mut self, feature: &Feature, since: u64) -> Result<Vec<Part>, Cause> {
        let mut parts = Vec::new();
        for outline in &feature.parts {
            let bytes = postcard::to_stdvec(outline)?;
            let shape = xxh3_128(&bytes);
            self.buffered_bytes += bytes.capacity();
            self.shapes.insert(shape_key(shape), bytes);
            parts.push(Part { fence: feature.fence.clone(), shape, since });
        }
        self.assign(&parts, feature.vehicles.as_deref().unwrap_or_default(), since).map(|()| parts)
    }

    fn narrow(&mut self, version: u64) {
        let first = self
            .summary
            .narrowings
            .pop_if(|versions| versions.end() + 1 == version)
            .map_or(version, |versions| *versions.start());
        self.summary.narrowings.push(first..=version);
    }

    fn assign(&mut self, parts: &[Part], vehicles: &[Key], since: u64) -> Result<(), Cause> {
        self.summary.has_assigned |= !vehicles.is_empty();
        parts.iter().try_for_each(|part| {
            self.append(
                vehicles,
                &Entry::Assigned { part: Part { since, ..part.clone() }, sharers: vehicles.len() },
            )
        })
    }

    fn revoke(&mut self, name: Option<&CompactString>, vehicles: &[Key], since: u64) -> Result<(), Cause> {
        self.append(vehicles, &Entry::Revoked { name: name.cloned(), since })
    }

    fn append(&mut self, vehicles: &[Key], entry: &Entry) -> Result<(), Cause> {
        let bytes = postcard::to_stdvec(entry)?;
        for vehicle in vehicles {
            self.entries.entry(vehicle_key(&canonical_key(vehicle))).or_default().extend(&bytes);
        }
        self.buffered_bytes += vehicles.len() * 2 * size_of::<Entry>();
        Ok(())
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    /// Stores all that has been applied, at once, as the library of `version`.
    pub async fn commit(&mut self, version: u64) -> Result<(), Cause> {
        let (vehicles, added): (Vec<Key>, Vec<Vec<u8>>) = self.entries.drain().unzip();
        let earlier = self.library.load(&self.lease, &vehicles).await?;
        let merged = earlier
            .into_iter()
            .zip(added)
            .map(|(earlier, added)| [earlier.unwrap_or_default(), added].concat());
        let mut objects = Vec::from_iter(vehicles.into_iter().zip(merged).chain(self.shapes.drain()));
        for (name, named) in self.names.drain() {
            objects.push((name_key(&name), postcard::to_stdvec(&named)?));
        }
        self.summary.version = version;
        objects.extend([
            (SUMMARY, versioned::encode(FORMAT_VERSION, &self.summary)?),
            (VERSION, versioned::encode(FORMAT_VERSION, &version)?),
        ]);
        let objects = objects.into_iter().map(|(key, bytes)| (key, Some(bytes))).collect();
        self.library
            .store
            .commit(&self.lease, &sealed::seal(Checkpoint { objects, ..Checkpoint::default() }))
            .await?;
        (self.lease.checkpoint, self.buffered_bytes) = (self.lease.checkpoint + 1, 0);
        Ok(())
    }
}
