//! What a record says beside its key, time and fix. Only a source that has such fields pays for reading them.

use ebbway_crds::{Format, Source};
use serde::{Deserialize, Serialize};

use crate::{
    Fault, number,
    rejection::{Refusal, refuse, shown},
};

/// A line that could not be made into a record becomes one with only this field, which says why.
pub const UNREADABLE: &str = "unreadable";
/// The edge agent sets this field on the result of a time window.
pub const ENDS_WINDOW: &str = "endsWindow";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Signals {
    alarms: [u8; 4],
    pub ignition: Option<bool>,
    /// The terminal kept it while it had no network.
    pub is_backlog: bool,
    /// It will be rejected, but its alarms count.
    pub lacks_fix: bool,
    /// It is the edge agent's result for a window, and its time is just past that window.
    pub ends_window: bool,
}

/// A JSON string comes with its opening quote.
fn unquoted(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"\"").unwrap_or(cell).trim_ascii()
}

pub(crate) fn says_no(cell: &[u8]) -> bool {
    match cell {
        // A column of flags that has gaps is exported as 0.0 and 1.0.
        [b'0', ..] => number::parse(cell) == Some(0.0),
        _ => ["f", "false", "n", "no", "off", "v"].iter().any(|no| cell.eq_ignore_ascii_case(no.as_bytes())),
    }
}

impl Signals {
    /// The fields that [`read`](Self::read) takes; none for a source that has none of them.
    pub(crate) fn names(source: &Source) -> Vec<Option<String>> {
        let position = source.position.as_ref();
        let names = [
            position.and_then(|position| position.ignition.clone()),
            position.and_then(|position| position.alarms.clone()),
            (source.format == Format::Jt808).then(|| "backlog".into()),
            matches!(source.format, Format::Jt808 | Format::Nmea).then(|| UNREADABLE.into()),
            (source.format == Format::Edge).then(|| ENDS_WINDOW.into()),
        ];
        if names.iter().any(Option::is_some) { names.into() } else { Vec::new() }
    }

    pub(crate) fn read(cells: &[&[u8]]) -> Result<Self, Refusal> {
        let [ignition, alarms, backlog, unreadable, ends_window] =
            std::array::from_fn(|index| unquoted(cells[index]));
        if !unreadable.is_empty() {
            return Err(refuse(Fault::Malformed, format_args!("{}", String::from_utf8_lossy(unreadable))));
        }
        let bits = match number::parse(alarms) {
            Some(bits) if bits == f64::from(bits as u32) => bits as u32,
            None if number::is_missing(alarms) => 0,
            _ => {
                return Err(refuse(
                    Fault::BadNumber,
                    format_args!("the alarms, {}, are not a whole number of 32 bits", shown(alarms)),
                ));
            }
        };
        let ignition = (!number::is_missing(ignition)).then(|| !says_no(ignition));
        Ok(Self {
            alarms: bits.to_le_bytes(),
            ignition,
            is_backlog: backlog == b"true",
            lacks_fix: false,
            ends_window: ends_window == b"true",
        })
    }

    /// The bits of JT/T 808.
    pub fn alarms(&self) -> u32 {
        u32::from_le_bytes(self.alarms)
    }
}
