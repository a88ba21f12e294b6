//! Logs of JT/T 808 frames and of NMEA sentences.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow};
use ebbway_crds::{Format, Region, Source};
use ebbway_files::{Translate, Translator};
use ebbway_jt808::{Message, Reader, Recorder};
use ebbway_records::{UNREADABLE, nmea::Receiver};

fn unreadable(line: &[u8], reason: &str, out: &mut Vec<u8>) {
    let record = serde_json::json!({UNREADABLE: reason, "text": String::from_utf8_lossy(line)});
    out.extend_from_slice(record.to_string().as_bytes());
}

/// A line is a frame in hexadecimal, or a record as a gateway writes it.
fn frames(mut recorder: Recorder) -> Translate {
    Box::new(move |line, out| {
        if line.starts_with(b"{") {
            return out.extend_from_slice(line);
        } else if line.is_empty() || line.starts_with(b"#") {
            return;
        }
        let read = Reader::read_hex(line, |frame| match Message::decode(&frame) {
            Message::Positions(positions) => {
                let start = out.len();
                recorder.write_all(frame.header.terminal, positions, out);
                out.truncate(start.max(out.len().saturating_sub(1)));
                Ok(())
            }
            Message::Malformed => Err("the message is too short for its id".to_owned()),
            Message::Other if frame.header.part.is_some() || frame.header.is_encrypted => {
                Err("it is encrypted, or only a part of a message".to_owned())
            }
            _ => Ok(()),
        });
        read.flatten().unwrap_or_else(|reason| unreadable(line, &reason, out));
    })
}

fn sentences(mut receiver: Receiver) -> Translate {
    Box::new(move |line, out| match receiver.read(line) {
        Ok(record) => out.extend(record.unwrap_or_default()),
        Err(reason) => unreadable(line, reason, out),
    })
}

/// A receiver does not say which vehicle it is in, so its file's name does.
pub fn translator(source: &Source, unshifted: &[Region], path: &Path) -> Result<Option<Translator>> {
    Ok(match source.format {
        Format::Jt808 => {
            let recorder = Recorder::of(source, unshifted).map_err(|problem| anyhow!("{problem}"))?;
            Some(Arc::new(move || frames(recorder.clone())))
        }
        Format::Nmea => {
            let name = path.file_prefix().and_then(|name| name.to_str()).filter(|name| *name != "-");
            let receiver = Receiver::new(name.unwrap_or(&source.name));
            Some(Arc::new(move || sentences(receiver.clone())))
        }
        _ => None,
    })
}
