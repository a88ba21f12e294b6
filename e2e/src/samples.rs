//! Folders as earlier versions left them. They are in `e2e/samples`, and none is ever changed or removed.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{repository, server::output};

/// Unpacks each sample of a kind.
pub fn all(kind: &str) -> Result<Vec<TempDir>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(repository("e2e/samples").join(kind))? {
        let folder = tempfile::tempdir()?;
        output(Command::new("tar").arg("-xof").arg(entry?.path()).current_dir(&folder))?;
        folders.push(folder);
    }
    ensure!(!folders.is_empty(), "there is no sample of {kind}");
    Ok(folders)
}

/// Keeps a folder as the next sample of a kind.
pub fn add(kind: &str, folder: &Path) -> Result<()> {
    let (samples, copy) = (repository("e2e/samples").join(kind), tempfile::tempdir()?);
    fs::create_dir_all(&samples)?;
    let sample = samples.join(format!("{}.tar.gz", fs::read_dir(&samples)?.count() + 1));
    // `tar` fails on a file that is being written, as a broker's always are.
    output(Command::new("cp").arg("-r").arg(folder.join(".")).arg(copy.path()))?;
    let options = "--create --gzip --sparse --owner=0 --group=0 --exclude=*.out --file";
    output(Command::new("tar").args(options.split(' ')).arg(sample).arg(".").current_dir(&copy)).map(drop)
}
