//! All fences, as of any version. Those of the spec are version 0, in a library of this process's own; the edits are in another.

use std::sync::Arc;

use async_trait::async_trait;
use compact_str::CompactString;
use ebbway_engine::{Attachment, Attachments};
use ebbway_geo::{Fence, FenceSet, Shape, geojson::Feature};
use ebbway_records::canonical_key;
use ebbway_sdo::{Cause, Key, Store};
use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    Catalogue, Edit, Editor, Library, Summary,
    library::{Entry, Named, Part, vehicle_key},
};

const WRITE_BUFFER_BYTES: usize = 4 << 20;

pub struct Registry {
    own: Arc<Library>,
    editor: Editor,
    shared: Vec<(Fence, Arc<Shape>)>,
    shared_names: HashSet<CompactString>,
    has_own: bool,
    fingerprint: u64,
    latest: Option<(u64, Catalogue)>,
}

impl Registry {
    /// `store` takes the spec's fences that need not be in memory. It must have none yet.
    pub async fn new(store: Arc<dyn Store>) -> Result<Self, Cause> {
        let (own, (shared, shared_names)) = (Library::new(store, "spec"), Default::default());
        Ok(Self {
            editor: Editor::claim(own.clone()).await?,
            own,
            shared,
            shared_names,
            has_own: false,
            fingerprint: 0,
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
        self.fingerprint =
            keys.chain(feature.vehicles.is_none().then_some(name)).fold(self.fingerprint, u64::wrapping_add);
        if feature.vehicles.is_none() {
            self.shared
                .extend(feature.parts.iter().map(|part| (feature.fence.clone(), Arc::new(Shape::new(part)))));
            self.shared_names.insert(feature.fence.name);
        } else {
            self.has_own = true;
            self.editor.add(&feature, 0)?;
        }
        if self.editor.buffered_bytes() > WRITE_BUFFER_BYTES { self.editor.commit(0).await } else { Ok(()) }
    }

    /// Has an editor apply edits that follow this spec.
    pub async fn apply(&self, editor: &mut Editor, edits: &[(u64, Edit)]) -> Result<(), Cause> {
        editor.apply(edits, |name| self.has_own || self.shared_names.contains(name)).await
    }

    /// `summary` is that of `edits`, at `version` or later.
    pub async fn catalogue(
        &mut self,
        (edits, summary): (&Arc<Library>, &Summary),
        version: u64,
    ) -> Result<Catalogue, Cause> {
        if let Some((_, catalogue)) = self.latest.as_ref().filter(|(latest, _)| *latest == version) {
            return Ok(catalogue.clone());
        }
        if self.editor.buffered_bytes() > 0 {
            self.editor.commit(0).await?;
        }
        let holds = |(part, until): &&(Part, Option<u64>)| {
            part.since <= version && until.is_none_or(|until| until > version)
        };
        let edited = Vec::from_iter(summary.shared.iter().filter(holds).map(|(part, _)| part));
        let shapes = edits.shapes(edited.iter().map(|part| part.shape).collect(), version).await?;
        let names = edits.names(self.shared_names.iter().collect(), version).await?;
        let of_the_spec =
            self.shared.iter().filter(|(fence, _)| is_in_force(&names, fence, 0, version)).cloned();
        let shared = of_the_spec
            .chain(edited.iter().map(|part| (part.fence.clone(), shapes[&part.shape].clone())))
            .collect();
        let own =
            OwnFences { of_the_spec: self.has_own.then(|| self.own.clone()), edits: edits.clone(), version };
        let own = (self.has_own || summary.has_assigned).then(|| Arc::new(own) as _);
        let catalogue = Catalogue::new(shared, own, self.fingerprint ^ summary.last_narrowing(version));
        Ok(self.latest.insert((version, catalogue)).1.clone())
    }
}

fn is_in_force(names: &HashMap<CompactString, Named>, fence: &Fence, since: u64, version: u64) -> bool {
    names.get(&fence.name).is_none_or(|named| named.is_in_force(since, version))
}

/// Both libraries as of one version.
struct OwnFences {
    of_the_spec: Option<Arc<Library>>,
    edits: Arc<Library>,
    version: u64,
}

impl OwnFences {
    /// Brings a vehicle's parts, each with its sharers, up to date with its entries.
    fn follow(&self, parts: &mut Vec<(Part, usize)>, mut entries: &[u8]) -> Result<(), postcard::Error> {
        while !entries.is_empty() {
            let (entry, rest) = postcard::take_from_bytes(entries)?;
            match entry {
                Entry::Assigned { part, sharers } if part.since <= self.version => {
                    parts.push((part, sharers))
                }
                Entry::Revoked { name, since } if since <= self.version => {
                    parts.retain(|(part, _)| name.as_ref().is_some_and(|name| part.fence.name != *name));
                }
                _ => {}
            }
            entries = rest;
        }
        Ok(())
    }
}

#[async_trait]
impl Attachments for OwnFences {
    async fn load(&self, vehicles: &[Key]) -> Result<Vec<Option<Attachment>>, Cause> {
        let (mut lists, mut shapes) = (vec![Vec::new(); vehicles.len()], HashMap::default());
        let libraries =
            [(self.of_the_spec.as_ref(), 0), ((self.version > 0).then_some(&self.edits), self.version)];
        let libraries =
            Vec::from_iter(libraries.into_iter().filter_map(|(library, version)| Some((library?, version))));
        for &(library, version) in &libraries {
            let stored =
                library.read(vehicles.iter().map(|vehicle| vehicle_key(vehicle)).collect(), version).await?;
            lists
                .iter_mut()
                .zip(stored)
                .try_for_each(|(parts, entries)| self.follow(parts, &entries.unwrap_or_default()))?;
        }
        let names = self
            .edits
            .names(lists.iter().flatten().map(|(part, _)| &part.fence.name).collect(), self.version)
            .await?;
        lists.iter_mut().for_each(|parts| {
            parts.retain(|(part, _)| is_in_force(&names, &part.fence, part.since, self.version))
        });
        for &(library, version) in &libraries {
            let ids = lists
                .iter()
                .flatten()
                .filter(|(part, _)| (part.since == 0) == (version == 0))
                .map(|(part, _)| part.shape)
                .collect();
            shapes.extend(library.shapes(ids, version).await?);
        }
        let attach = |list: Vec<(Part, usize)>| {
            let bytes = list
                .iter()
                .map(|(part, sharers)| size_of::<FenceSet>() + shapes[&part.shape].bytes() / sharers)
                .sum();
            let set: FenceSet =
                list.into_iter().map(|(part, _)| (part.fence, shapes[&part.shape].clone())).collect();
            Attachment { value: Arc::new(set), bytes }
        };
        Ok(lists.into_iter().map(|list| (!list.is_empty()).then(|| attach(list))).collect())
    }
}
