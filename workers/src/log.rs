//! What takes the place of a topic in a run.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IgnoredAny};

/// A file of JSON lines in a run's state folder, which others may append to as well.
pub struct Log {
    path: PathBuf,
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
            io::Result::Ok(Self {
                path: path.clone(),
                file,
                reader: BufReader::new(File::open(&path)?),
                line: Vec::new(),
            })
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
            let line = std::mem::take(&mut self.line);
            match serde_json::from_slice(&line) {
                Ok(entry) => return Ok(Some(entry)),
                // A torn line is no JSON at all.
                Err(error) if serde_json::from_slice::<IgnoredAny>(&line).is_ok() => {
                    let path = self.path.display();
                    return Err(io::Error::other(format!("{path} has an entry of another version: {error}")));
                }
                Err(_) => {}
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_is_passed_over_and_an_unknown_entry_is_refused() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let mut log = Log::open(folder.path(), "log")?;
        log.append(["[1, ", "[2]", r#"{"v2": 3}"#].map(String::from).into_iter())?;
        assert_eq!(log.next::<Vec<u8>>()?, Some(vec![2]));
        assert!(log.next::<Vec<u8>>().is_err_and(|error| error.to_string().contains("another version")));
        Ok(())
    }
}
