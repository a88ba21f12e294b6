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

/// Gives the same text each time.
pub type Opener = Arc<dyn Fn() -> Box<dyn Read + Send> + Send + Sync>;

enum Origin {
    StandardInput,
    Path(PathBuf),
    Opener(Opener),
}

pub struct Input {
    pub name: Arc<str>,
    origin: Origin,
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
        let encoding = encoding.and_then(|label| Encoding::for_label(label.as_bytes()));
        if path == Path::new("-") {
            return Ok(Self {
                encoding,
                ..Self::at(Origin::StandardInput, "standard input".into(), None, schema)
            });
        }
        let name: Arc<str> = path.display().to_string().into();
        let metadata = fs::metadata(path).map_err(|source| Error::Read { input: name.clone(), source })?;
        Ok(Self {
            encoding,
            ..Self::at(Origin::Path(path.into()), name, metadata.is_file().then_some(metadata.len()), schema)
        })
    }

    /// It is taken for a file of about `len` bytes.
    pub fn of_opener(name: &str, opener: Opener, len: u64, schema: Schema) -> Self {
        Self::at(Origin::Opener(opener), name.into(), Some(len), schema)
    }

    fn at(origin: Origin, name: Arc<str>, len: Option<u64>, schema: Schema) -> Self {
        Self { name, origin, len, schema, translator: None, begun: Cell::default(), encoding: None }
    }

    pub fn is_standard_input(&self) -> bool {
        matches!(self.origin, Origin::StandardInput)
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

    /// For a CSV that can be read, a header for its records.
    pub fn header(&self) -> Result<Option<String>, Error> {
        let mut pieces = self.pieces(Counter::default())?;
        let layout = pieces.detect(&self.schema).map_err(|error| self.unreadable(error))?;
        self.begun.set((!self.is_file()).then_some(pieces));
        Ok(layout.ok().and_then(|(layout, _)| layout.header()))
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
        let raw: Box<dyn Read + Send> = match &self.origin {
            Origin::Path(path) => Box::new(File::open(path)?),
            Origin::StandardInput => Box::new(io::stdin()),
            Origin::Opener(open) => open(),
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
        let (Origin::Path(path), Some(len)) = (&input.origin, input.len) else { return Ok(None) };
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
