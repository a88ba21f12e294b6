//! What must hold for any bytes at all. The tests and the fuzz target share it.

use ebbway_crds::Source;
use ebbway_jt808::{Frame, Joined, Message, Parts, Reader, Recorder};
use serde_json::{Value, json};

pub fn recorder(obd: Value) -> Recorder {
    let source = json!({"name": "cars", "format": "jt808", "time": {"field": "time", "zone": "+08:00"}, "terminals": {"obd": obd}});
    Recorder::of(&serde_json::from_value::<Source>(source).unwrap(), &[]).unwrap()
}

/// Each frame, encoded again, or its error.
pub fn frames(bytes: &[u8], step: usize) -> Vec<Result<Vec<u8>, String>> {
    let (mut reader, mut found) = (Reader::default(), Vec::new());
    let mut keep = |result: Result<Frame, _>| {
        let encode = |frame: Frame| {
            let mut wire = Vec::new();
            Frame { body: &frame.body[..frame.body.len().min(1023)], ..frame }.encode(&mut wire);
            wire
        };
        found.push(result.map(encode).map_err(|error: ebbway_jt808::FrameError| error.to_string()));
    };
    bytes.chunks(step).for_each(|chunk| reader.read(chunk, &mut keep));
    found
}

pub fn records(frame: &Frame, recorder: &mut Recorder) -> Vec<Value> {
    let Message::Positions(positions) = Message::decode(frame) else { return Vec::new() };
    let mut lines = Vec::new();
    recorder.write_all(frame.header.terminal, positions, &mut lines);
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

pub fn exercise(bytes: &[u8]) {
    assert_eq!(
        frames(bytes, usize::MAX),
        frames(bytes, 1 + usize::from(bytes.first().copied().unwrap_or(0)))
    );
    let mut recorder = recorder(json!([
        {"name": "a", "extra": 1, "type": "signed", "scale": 0.1},
        {"name": "b", "extra": 243, "item": 2},
        {"name": "c", "extra": 0, "type": "text", "skip": 1},
        {"name": "d", "passThrough": 65, "column": 1},
    ]));
    // Each piece gets a right checksum, or hardly any would come past that.
    let seal =
        |piece: &[u8]| [&[0x7e], piece, &[piece.iter().fold(0, |sum, byte| sum ^ byte), 0x7e]].concat();
    let (sealed, mut parts) =
        (Vec::from_iter(bytes.split(|&byte| byte == 0x7e).flat_map(seal)), Parts::default());
    Reader::default().read(&sealed, |frame| {
        let Ok(frame) = frame else { return };
        records(&frame, &mut recorder);
        match Message::decode(&frame) {
            Message::Register(registration) => assert!(registration.describe().is_object()),
            Message::PassThrough { kind, data } => _ = recorder.pass_through(kind, data),
            _ => {}
        }
        if let Joined::Whole(_, body) = parts.add(&frame) {
            records(
                &Frame { header: ebbway_jt808::Header { part: None, ..frame.header }, body: &body },
                &mut recorder,
            );
        }
        assert!(parts.bytes() < 140 << 10);
    });
}
