//! Gathers fences from a topology, its ConfigMaps, and files.

use std::{
    fs,
    io::{BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use ebbway_crds::Problem;
use ebbway_embedded::EmbeddedStore;
use ebbway_fleet::Registry;
use ebbway_geo::geojson::{self, Feature};
use ebbway_local::{TopologyFile, text};
use ebbway_sdo::Cause;
use futures::executor::block_on;

/// The fences of the topology and of `paths`. Those for some vehicles only go to a temporary store.
pub fn registry(file: &TopologyFile, paths: &[PathBuf]) -> Result<Registry> {
    let mut registry = block_on(Registry::new(Arc::new(EmbeddedStore::scratch()?))).map_err(unstorable)?;
    read(file, paths, |feature| block_on(registry.add(feature)).map_err(unstorable))?;
    Ok(registry)
}

pub fn unstorable(cause: Cause) -> anyhow::Error {
    anyhow::Error::from_boxed(cause).context("cannot store the fences")
}

pub fn read(
    file: &TopologyFile,
    paths: &[PathBuf],
    mut found: impl FnMut(Feature) -> Result<()>,
) -> Result<()> {
    for (index, source) in file.manifest.topology.fences.iter().enumerate() {
        let refuse = |field: &str, message: String| {
            file.refuse([Problem::new(format!("spec.fences[{index}].{field}"), message)])
        };
        if let Some(json) = &source.geojson {
            let name = source.name.clone().unwrap_or_else(|| format!("fence-{}", index + 1));
            // The JSON is our own rendering of the YAML, so a place in it would mislead.
            read_json(json.to_string().as_bytes(), &name, &mut found)?.map_err(|error| {
                refuse(
                    "geojson",
                    error.to_string().replace(&format!(" at line 1 column {}", error.column()), ""),
                )
            })?;
        }
        if let Some(name) = &source.config_map {
            let entries = file.manifest.config_maps.get(name);
            for (entry, json) in
                entries.ok_or_else(|| refuse("configMap", format!("no ConfigMap `{name}` in this file")))?
            {
                read_json(json.as_bytes(), &stem(Path::new(entry)), &mut found)?
                    .map_err(|error| refuse("configMap", format!("{entry}: {error}")))?;
            }
        }
    }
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

/// The outer error is that of `found`, the inner one that of the GeoJSON.
fn read_json(
    json: impl Read,
    stem: &str,
    found: &mut impl FnMut(Feature) -> Result<()>,
) -> Result<serde_json::Result<()>> {
    let mut outcome = Ok(());
    let parsed = geojson::read(json, stem, |feature| {
        outcome = found(feature);
        outcome.is_ok()
    });
    outcome.map(|()| parsed)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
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
