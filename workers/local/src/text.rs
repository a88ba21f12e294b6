use std::{
    fmt::Display,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Opens a file as UTF-8, whatever byte-order mark it has.
pub fn open(path: &Path) -> io::Result<impl Read + use<>> {
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?))
}

/// Writes a line to standard error. That nobody listens there is no reason to stop.
pub fn tell(message: impl Display) {
    _ = writeln!(io::stderr(), "{message}");
}

/// As in `1 stage` and `1,200 records`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}
