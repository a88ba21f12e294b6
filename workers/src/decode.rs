//! `ebbway decode`.

use std::io::{self, Write};

use anyhow::Result;
use ebbway_jt808::{Frame, Message, Reader, Recorder};
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Reads one frame a line, in hexadecimal, and writes one JSON object for each
    Jt808,
}

pub fn run(Command::Jt808: &Command) -> Result<()> {
    let (mut recorder, mut out) = (Recorder::plain(), io::stdout().lock());
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(io::stdin());
    let (mut text, mut line) = (io::BufReader::new(text), Vec::new());
    for number in 1u64.. {
        if !ebbway_files::read_line(&mut text, &mut line, usize::MAX)? {
            break;
        }
        if !line.trim_ascii().is_empty() {
            let answer = Reader::read_hex(&line, |frame| describe(&frame, &mut recorder));
            writeln!(out, "{}", answer.unwrap_or_else(|error| Ok(json!({"error": error, "line": number})))?)?;
        }
    }
    Ok(())
}

/// The header, and the body as it is.
pub fn raw(Frame { header, body }: &Frame) -> Value {
    let mut raw = json!({"messageId": header.message_id, "terminal": header.terminal, "serial": header.serial, "body": hex::encode(body)});
    header.version.into_iter().for_each(|version| raw["version"] = version.into());
    header.part.into_iter().for_each(|part| raw["part"] = json!({"index": part.index, "total": part.total}));
    if header.is_encrypted {
        raw["encrypted"] = true.into();
    }
    raw
}

fn describe(frame: &Frame, recorder: &mut Recorder) -> Result<Value> {
    let (mut answer, mut records) = (raw(frame), Vec::new());
    match Message::decode(frame) {
        Message::Positions(positions) => recorder.write_all(frame.header.terminal, positions, &mut records),
        Message::Register(registration) => answer["registration"] = registration.describe(),
        Message::Malformed => answer["error"] = "the message is too short for its id".into(),
        _ => {}
    }
    answer["positions"] =
        serde_json::Deserializer::from_slice(&records).into_iter::<Value>().collect::<Result<_, _>>()?;
    Ok(answer)
}
