mod exercise;

use ebbway_jt808::{message::*, *};
use exercise::*;
use jiff::civil::date;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

fn header(message_id: u16, serial: u16) -> Header {
    Header {
        message_id,
        version: None,
        terminal: "13800138000".parse().unwrap(),
        serial,
        is_encrypted: false,
        part: None,
    }
}

fn wire(header: Header, body: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    Frame { header, body }.encode(&mut wire);
    wire
}

fn position(extras: &[u8]) -> Vec<u8> {
    let (mut body, time) = (Vec::new(), Some(date(2027, 1, 4).at(8, 0, 5, 0)));
    Location {
        status: Location::UNDER_WAY,
        lat: -33_000_050,
        lon: 151_200_000,
        altitude_m: -4,
        speed: 805,
        time,
        extras,
        ..Location::default()
    }
    .encode(&mut body);
    body
}

fn record(extras: &[u8], obd: Value) -> Value {
    records(&Frame { header: header(POSITION, 0), body: &position(extras) }, &mut recorder(obd)).remove(0)
}

#[test]
fn a_frame_has_the_layout_of_the_standard() {
    assert_eq!(hex::encode(wire(header(HEARTBEAT, 0x7e7d), &[])), "7e000200000138001380007d027d01ab7e");
    let long = Header { version: Some(1), part: Some(Part { total: 3, index: 2 }), ..header(BATCH, 5) };
    assert_eq!(hex::encode(wire(long, &[9])), "7e07046001010000000001380013800000050003000209c47e");
}

#[test]
fn a_position_becomes_a_record() {
    let expected = json!({
        "id": "013800138000", "time": "2027-01-04T00:00:05Z", "lat": -33.00005, "lon": 151.2, "speed": 80.5, "heading": 0,
        "altitude": -4, "valid": true, "ignition": true, "alarms": 0, "status": 7, "odometer": 25.7, "satellites": 9,
    });
    assert_eq!(record(&[0x01, 4, 0, 0, 1, 1, 0x31, 1, 9], json!([])), expected);
}

#[test]
fn checksums_that_need_escaping_go_both_ways() {
    for (sum, ending) in [(0x7e, [0x7d, 2, 0x7e]), (0x7d, [0x7d, 1, 0x7e])] {
        let frame = (0..256)
            .map(|serial| wire(header(ACK, serial), &[1]))
            .find(|frame| frame.ends_with(&ending))
            .unwrap();
        assert_eq!(frames(&frame, 1), [Ok(frame.clone())]);
        if sum == 0x7d {
            assert_eq!(frames(&[&frame[..frame.len() - 2], &[0x7e]].concat(), 1), [Ok(frame)]);
        }
    }
}

#[test]
fn a_stray_delimiter_costs_one_frame() {
    let (good, mut bad) = (wire(header(HEARTBEAT, 2), &[]), wire(header(POSITION, 1), &position(&[])));
    bad[20] = 0x7e;
    assert_eq!(
        frames(&[&bad[..], &good].concat(), 7),
        [Err("the checksum is wrong".into()), Ok(good.clone())]
    );
    assert!(matches!(&frames(&[&[1; 100_000][..], &good].concat(), 999)[..], [Err(_), Ok(_)]));
}

#[test]
fn an_extra_that_is_odd_repeated_or_broken_stays_raw_and_keeps_its_position() {
    let record = record(&[0x01, 2, 7, 7, 0x30, 1, 20, 0x30, 1, 21, 0xeb, 200, 1], json!([]));
    assert_eq!(
        json!([record["lon"], record["odometer"], record["signal"], record["extras"]]),
        json!([151.2, null, 20, "01020707300115ebc801"])
    );
}

#[test]
fn a_profile_finds_values_in_each_kind_of_carrier() {
    let profile = json!([
        {"name": "coolant", "extra": 0x84, "offset": -40},
        {"name": "volts", "extra": 0xf3, "item": 4, "scale": 0.001},
        {"name": "trim", "extra": 0xf3, "item": 7, "type": "signed"},
        {"name": "vin", "extra": 0x8b, "type": "text"},
        {"name": "second", "extra": 0x8b, "skip": 1, "length": 1, "type": "hex"},
        {"name": "absent", "extra": 0xf3, "item": 9},
        {"name": "rpm", "passThrough": 0x41, "column": 2},
    ]);
    let found = record(
        &[0x84, 1, 130, 0xf3, 10, 0, 4, 2, 0x31, 0x38, 0, 7, 2, 0xff, 0xfe, 0x8b, 3, b'L', b'"', 0],
        profile.clone(),
    );
    let values = ["coolant", "volts", "trim", "vin", "second", "absent"].map(|name| found[name].clone());
    assert_eq!(json!(values), json!([90.0, 12.6, -2, "L\"", "22", null]));
    assert_eq!(recorder(profile).pass_through(0x41, b"$OBD-RT,12.1,850,0"), br#","rpm":850.0"#);
}

#[test]
fn each_edition_has_its_own_registration_and_code() {
    for (version, [maker, model, device]) in [(None, [5, 8, 7]), (None, [5, 20, 7]), (Some(1), [11, 30, 30])]
    {
        let body = [
            format!("\0\0\0\0{:\0<maker$}{:<model$}{:\0>device$}\x01", "ACME", "T1", "D7").as_bytes(),
            b"\xbb\xa6A12345",
        ]
        .concat();
        let Message::Register(found) =
            Message::decode(&Frame { header: Header { version, ..header(REGISTER, 0) }, body: &body })
        else {
            panic!()
        };
        assert_eq!(
            found.describe(),
            json!({"maker": "ACME", "model": "T1", "device": "D7", "plate": "沪A12345"})
        );
        let body = if version.is_some() { &b"\x04code123456789012345"[..] } else { b"code\0\0" };
        assert_eq!(
            Message::decode(&Frame { header: Header { version, ..header(AUTHENTICATE, 0) }, body }),
            Message::Authenticate { code: b"code" }
        );
    }
}

#[test]
fn a_text_is_gbk_and_fits_a_frame() {
    assert_eq!(text(&header(0, 0), "沪🚚", true), b"\x0c\xbb\xa6?");
    assert_eq!(text(&Header { version: Some(1), ..header(0, 0) }, &"沪".repeat(600), false).len(), 1022);
}

#[test]
fn parts_join_in_any_order_and_missing_ones_are_asked_for() {
    let (mut parts, part) = (Parts::default(), |index| Header {
        part: Some(Part { total: 3, index }),
        ..header(BATCH, 10 + index)
    });
    let mut add = |index| parts.add(&Frame { header: part(index), body: &[index as u8] });
    assert_eq!(
        [add(1), add(3), add(3), add(4)],
        [Joined::Waiting(vec![]), Joined::Waiting(vec![2]), Joined::Repeated, Joined::Impossible]
    );
    assert_eq!(add(2), Joined::Whole([1, 2, 3].map(part).into(), vec![1, 2, 3]));
    assert_eq!(add(3), Joined::Repeated);
    assert_eq!(resend_parts(&part(3), &[2]), [0, 11, 1, 0, 2]);
}

#[test]
fn a_message_may_end_as_the_one_before_it_did() {
    let mut parts = Parts::default();
    let mut add = |index, serial, byte| {
        let header = Header { part: Some(Part { total: 2, index }), ..header(BATCH, serial) };
        if let Joined::Whole(_, body) = parts.add(&Frame { header, body: &[byte] }) { body } else { vec![] }
    };
    assert_eq!([add(1, 1, 7), add(2, 2, 0)], [vec![], vec![7, 0]]);
    assert_eq!([add(1, 3, 8), add(2, 2, 0), add(2, 4, 0)], [vec![], vec![], vec![8, 0]]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(808), ..ProptestConfig::default() })]

    #[test]
    fn any_frame_comes_back_as_it_was_sent(id: u16, serial: u16, version: Option<u8>, body in vec(0x7bu8..0x80, 0..80), step in 1usize..40) {
        let (header, mut found) = (Header { version, ..header(id, serial) }, Vec::new());
        let mut reader = Reader::default();
        wire(header, &body).chunks(step).for_each(|chunk| reader.read(chunk, |frame| found.push(frame.map(|frame| (frame.header, frame.body.to_vec())))));
        prop_assert_eq!(found, [Ok((header, body))]);
    }

    #[test]
    fn no_damage_makes_it_panic(id in prop::sample::select(vec![POSITION, LOCATED, BATCH, REGISTER, AUTHENTICATE]), extras in vec(0u8..5, 0..20), edits: Vec<(u8, u8)>) {
        let mut bytes = wire(header(id, 1), &position(&extras));
        let length = bytes.len();
        edits.iter().take(6).for_each(|&(place, byte)| bytes[usize::from(place) % length] = byte);
        exercise(&bytes);
    }
}
