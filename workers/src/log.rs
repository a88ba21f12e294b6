//! What takes the place of a topic in a run.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

/// A file of JSON lines in a run's state folder, which others may append to as well.
pub struct Log {
    file: File,
    reader: BufReader<File>,
    line: Vec<u8>,
}

impl Log {
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let open = || {
            fs::create_dir_all(folder)?;
            let file = File::options().create(true).append(true).mode(0o600).open(&path)?;
            io::Result::Ok(Self { file, reader: BufReader::new(File::open(&path)?), line: Vec::new() })
        };
        open().with_context(|| format!("cannot write to {}", path.display()))
    }

    /// It starts with a line feed, in case a power cut has torn the last line.
    pub fn append(&self, lines: impl Iterator<Item = String>) -> io::Result<()> {
        let text = String::from_iter(lines.map(|line| line + "\n"));
        if !text.is_empty() {
            (&self.file).write_all(format!("\n{text}").as_bytes())?;
            self.file.sync_data()?;
        }
        Ok(())
    }

    /// The next entry that has been written whole, if there is one yet.
    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        while self.reader.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            if let Ok(entry) = serde_json::from_slice(&std::mem::take(&mut self.line)) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}
