//! Gathers fences from a topology, its ConfigMaps, and files.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs,
    io::BufReader,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use ebbway_crds::Manifest;
use ebbway_embedded::EmbeddedStore;
use ebbway_fleet::Registry;
use ebbway_geo::geojson::Feature;
use ebbway_local::{
    TopologyFile,
    fences::{read_json, stem},
    text,
};
use ebbway_sdo::Cause;
use futures::executor::block_on;

/// Where the fences of a service are, beside those in its file.
#[derive(clap::Args)]
#[group(skip)]
pub struct Sources {
    /// A GeoJSON file, or a folder of them; may repeat, and must be the same as all workers have
    #[arg(long = "fences", id = "fence_paths", value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The folder of the ConfigMaps that FILE lacks, with each entry in the file NAME/KEY
    #[arg(long, value_name = "DIR")]
    config_maps: Option<PathBuf>,
}

impl Sources {
    pub fn add_config_maps(&self, manifest: &mut Manifest) -> Result<()> {
        self.config_maps.iter().try_for_each(|folder| add_config_maps(manifest, folder))
    }
}

/// The fences of the topology and of `paths`. Those for some vehicles only go to `scratch`.
pub fn registry(file: &TopologyFile, paths: &[PathBuf], scratch: Arc<EmbeddedStore>) -> Result<Registry> {
    let mut registry = block_on(Registry::new(scratch)).map_err(unstorable)?;
    read(file, paths, |feature| block_on(registry.add(feature)).map_err(unstorable))?;
    Ok(registry)
}

pub fn unstorable(cause: Cause) -> anyhow::Error {
    anyhow::Error::from_boxed(cause).context("cannot use the stored fences")
}

pub fn read(
    file: &TopologyFile,
    paths: &[PathBuf],
    mut found: impl FnMut(Feature) -> Result<()>,
) -> Result<()> {
    ebbway_local::fences::read(&file.manifest, &mut found)?.map_err(|problem| file.refuse([problem]))?;
    read_files(paths, found)
}

pub fn read_files(paths: &[PathBuf], mut found: impl FnMut(Feature) -> Result<()>) -> Result<()> {
    for path in paths {
        for path in
            geojson_files(path).with_context(|| format!("cannot read fences from {}", path.display()))?
        {
            let json = text::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            read_json(BufReader::new(json), &stem(&path), &mut found)?
                .map_err(|error| anyhow!("{}: {error}", path.display()))?;
        }
    }
    Ok(())
}

/// Gives a manifest the ConfigMaps that it names and lacks, from a folder with each in a folder of its name.
fn add_config_maps(manifest: &mut Manifest, folder: &Path) -> Result<()> {
    for name in manifest.topology.fences.iter().filter_map(|source| source.config_map.as_ref()) {
        let (Entry::Vacant(vacant), folder) = (manifest.config_maps.entry(name.clone()), folder.join(name))
        else {
            continue;
        };
        let entries = vacant.insert(BTreeMap::new());
        for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
            // Kubernetes keeps its own folders beside the entries.
            if let Some(path) = Some(entry?.path()).filter(|path| path.is_file()) {
                entries.insert(
                    path.file_name().unwrap_or_default().to_string_lossy().into(),
                    fs::read_to_string(&path)?,
                );
            }
        }
    }
    Ok(())
}

fn geojson_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        !stem(file).starts_with('.')
            && ["geojson", "geojsonl", "json"].iter().any(|known| extension == *known)
    });
    files.sort();
    ensure!(!files.is_empty(), "the folder has no .geojson or .json file");
    Ok(files)
}
