//! Finds the values of a user's OBD profile. No layout is standard.

use ebbway_crds::{ObdKind, ObdValue};
use serde_json::Value;

use crate::{take, unsigned};

/// `carrier` is the extra or the pass-through data that the profile names.
pub fn read(spec: &ObdValue, carrier: &[u8]) -> Option<Value> {
    let mut bytes = carrier.get(spec.skip.into()..)?;
    if let Some(wanted) = spec.item {
        let mut rest = bytes;
        let mut items = std::iter::from_fn(|| {
            take(&mut rest).and_then(|[high, low, length]| {
                Some((u16::from_be_bytes([high, low]), rest.split_off(..length.into())?))
            })
        });
        bytes = items.find(|(id, _)| *id == wanted)?.1;
    }
    if let Some(column) = spec.column {
        bytes = bytes.split(|&byte| byte == b',').nth(column.into())?.trim_ascii();
    }
    if let Some(length) = spec.length {
        bytes = bytes.get(..length.into())?;
    }
    let spare_bits = 64usize.checked_sub(8 * bytes.len()).filter(|_| !bytes.is_empty());
    let raw: Value = match spec.kind {
        ObdKind::Text => return Some(crate::text(bytes).into()),
        ObdKind::Hex => return Some(hex::encode(bytes).into()),
        _ if spec.column.is_some() => str::from_utf8(bytes).ok()?.parse::<f64>().ok()?.into(),
        ObdKind::Unsigned => spare_bits.map(|_| unsigned(bytes))?.into(),
        ObdKind::Signed => spare_bits.map(|spare| ((unsigned(bytes) << spare) as i64) >> spare)?.into(),
    };
    Some(ebbway_crds::scaled(raw, spec.scale, spec.offset))
}
