//! Reads the fences that a topology names.

use std::{io::Read, path::Path};

use anyhow::Result;
use ebbway_crds::{Manifest, Problem};
use ebbway_geo::geojson::{self, Feature};

/// The outer error is that of `found`, the inner one a mistake in the fences.
pub fn read(
    manifest: &Manifest,
    found: &mut impl FnMut(Feature) -> Result<()>,
) -> Result<Result<(), Problem>> {
    for (index, source) in manifest.topology.fences.iter().enumerate() {
        let refuse = |field: &str, message: String| {
            Ok(Err(Problem::new(format!("spec.fences[{index}].{field}"), message)))
        };
        if let Some(json) = &source.geojson {
            let name = source.name.clone().unwrap_or_else(|| format!("fence-{}", index + 1));
            if let Err(error) = read_json(json.to_string().as_bytes(), &name, found)? {
                // The JSON is our own rendering of the YAML, so a place in it would mislead.
                return refuse(
                    "geojson",
                    error.to_string().replace(&format!(" at line 1 column {}", error.column()), ""),
                );
            }
        }
        if let Some(name) = &source.config_map {
            let Some(entries) = manifest.config_maps.get(name) else {
                return refuse("configMap", format!("no ConfigMap `{name}` in this file"));
            };
            for (entry, json) in entries {
                if let Err(error) =
                    read_json(json.trim_start_matches('\u{feff}').as_bytes(), &stem(Path::new(entry)), found)?
                {
                    return refuse("configMap", format!("{entry}: {error}"));
                }
            }
        }
    }
    Ok(Ok(()))
}

/// The outer error is that of `found`, the inner one that of the GeoJSON.
pub fn read_json(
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

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}
