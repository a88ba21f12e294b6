use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::Arc,
};

use ebbway_records::{HeaderError, Schema};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use xxhash_rust::xxh3::Xxh3;

use crate::{
    Error,
    decode::Decoding,
    pieces::Pieces,
    progress::{Counted, Counter},
    translate::{Translated, Translator},
};

const BUFFER_BYTES: usize = 64 << 10;

pub struct Input {
    pub name: Arc<str>,
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// Known for regular files, which alone can be read twice.
    pub(crate) len: Option<u64>,
    pub schema: Schema,
    pub translator: Option<Translator>,
    /// An input that cannot be read twice, once its start has been looked at.
    begun: Cell<Option<Pieces>>,
    encoding: Option<&'static Encoding>,
}

impl Input {
    /// The path `-` is standard input.
    pub fn new(path: &Path, schema: Schema, encoding: Option<&str>) -> Result<Self, Error> {
        let (encoding, begun) =
            (encoding.and_then(|label| Encoding::for_label(label.as_bytes())), Cell::default());
        if path == Path::new("-") {
            return Ok(Self {
                name: "standard input".into(),
                path: None,
                len: None,
                schema,
                translator: None,
                begun,
                encoding,
            });
        }
        let name: Arc<str> = path.display().to_string().into();
        let metadata = fs::metadata(path).map_err(|source| Error::Read { input: name.clone(), source })?;
        Ok(Self {
            name,
            path: Some(path.into()),
            len: metadata.is_file().then_some(metadata.len()),
            schema,
            translator: None,
            begun,
            encoding,
        })
    }

    pub fn is_standard_input(&self) -> bool {
        self.path.is_none()
    }

    pub fn is_file(&self) -> bool {
        self.len.is_some()
    }

    pub(crate) fn unreadable(&self, source: io::Error) -> Error {
        Error::Read { input: self.name.clone(), source }
    }

    /// The names of its columns: those of its header, or the fields of its first JSON objects.
    pub fn columns(&self) -> Result<Vec<String>, Error> {
        let mut pieces = self.pieces(Counter::default())?;
        let columns = pieces.columns(&self.schema).map_err(|error| self.unreadable(error))?;
        self.begun.set((!self.is_file()).then_some(pieces));
        match columns {
            Err(HeaderError::Empty) => Ok(Vec::new()),
            columns => columns.map_err(|source| Error::Header { input: self.name.clone(), source }),
        }
    }

    /// Those of `fields` that some record of a file has a value for. It reads until it has seen them all.
    pub fn find_fields(&mut self, fields: &[String]) -> Result<Vec<String>, Error> {
        self.schema.want(fields);
        let mut is_seen = vec![false; fields.len()];
        for batch in Decoding::open(self, 0, Counter::default())?.batches(1) {
            let batch = batch?;
            for row in &batch.rows {
                is_seen
                    .iter_mut()
                    .zip(batch.values(row))
                    .for_each(|(is_seen, value)| *is_seen |= !value.is_null());
            }
            if !is_seen.contains(&false) {
                break;
            }
        }
        Ok(fields
            .iter()
            .zip(is_seen)
            .filter(|(_, is_seen)| *is_seen)
            .map(|(field, _)| field.clone())
            .collect())
    }

    pub(crate) fn pieces(&self, counter: Counter) -> Result<Pieces, Error> {
        let open =
            || Ok(Pieces::new(self.open(counter).map_err(|error| self.unreadable(error))?, self.is_file()));
        self.begun.take().map_or_else(open, Ok)
    }

    /// The input as UTF-8, unpacked if it is gzipped.
    fn open(&self, counter: Counter) -> io::Result<Box<dyn Read + Send>> {
        let raw: Box<dyn Read + Send> = match &self.path {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let mut raw = BufReader::with_capacity(BUFFER_BYTES, Counted(raw, counter));
        let bytes: Box<dyn Read + Send> = match raw.fill_buf()? {
            [0x1f, ..] => Box::new(MultiGzDecoder::new(raw)),
            [b'P', b'K', 3, 4, ..] => {
                return Err(io::Error::other(
                    "it is a ZIP archive or a workbook: unpack it, or save it as CSV",
                ));
            }
            _ => Box::new(raw),
        };
        let mut text = DecodeReaderBytesBuilder::new();
        let text =
            text.encoding(self.encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(match &self.translator {
            Some(translator) => Box::new(Translated::new(text, translator())),
            None => Box::new(text),
        })
    }
}

/// Tells whether these are the inputs and settings of an earlier run, from each input's length,
/// start and end. `None` if any is not a regular file.
pub fn fingerprint(inputs: &[Input], settings: &[u8]) -> Result<Option<u128>, Error> {
    let mut hasher = Xxh3::new();
    hasher.update(settings);
    for input in inputs {
        let (Some(path), Some(len)) = (&input.path, input.len) else { return Ok(None) };
        let mut sample = len.to_le_bytes().to_vec();
        let mut read_at = |start| {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(start))?;
            file.take(BUFFER_BYTES as u64).read_to_end(&mut sample)
        };
        read_at(0)
            .and_then(|_| read_at(len.saturating_sub(BUFFER_BYTES as u64)))
            .map_err(|error| input.unreadable(error))?;
        hasher.update(&sample);
    }
    Ok(Some(hasher.digest128()))
}
