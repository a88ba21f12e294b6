use ebbway_crds::Source;
use ebbway_records::*;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

const CLEAN: &str = "id,time,lon,lat,speed\ncar 1,2025-10-19 09:00:00,121.4,31.2,10.5\n007,2025-10-19 09:00:10,-121.5,31.25,\n";

fn schema(changes: Value) -> Schema {
    let mut source = json!({
        "name": "cars", "format": "csv", "key": "id", "time": {"field": "time"},
        "position": {"lat": "lat", "lon": "lon", "speed": "speed"},
    });
    source.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Schema::new(&serde_json::from_value::<Source>(source).unwrap(), &[]).unwrap()
}

fn decode(changes: Value, text: &str) -> Result<Batch, HeaderError> {
    let schema = schema(changes);
    let (layout, start) = Layout::detect(&schema, text.as_bytes(), true)?.unwrap();
    let first_line = text[..start].matches('\n').count() as u64 + 1;
    Ok(Decoder::new(schema, layout, 0, "test".into())
        .decode(Batch::of_text(&text.as_bytes()[start..]), first_line))
}

fn fixes(batch: &Batch) -> Vec<(String, Fix)> {
    batch.rows.iter().map(|row| (batch.key(row).into(), row.fix())).collect()
}

fn assert_reads_as_clean(changes: Value, text: &str) {
    let batch = decode(changes, text).unwrap();
    assert_eq!(
        (fixes(&batch), batch.rejected.clone()),
        (fixes(&decode(json!({}), CLEAN).unwrap()), vec![]),
        "{text}"
    );
}

#[test]
fn a_clean_file_gives_its_values() {
    let [(key, fix), (padded, slow)] = &fixes(&decode(json!({}), CLEAN).unwrap())[..] else { panic!() };
    assert_eq!((key.as_str(), padded.as_str()), ("car 1", "007"));
    assert_eq!(
        (fix.time.to_string().as_str(), fix.point.lon, fix.point.lat),
        ("2025-10-19T09:00:00Z", 121.4, 31.2)
    );
    assert_eq!((fix.speed_kmh, slow.speed_kmh), (Some(10.5), None));
}

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    let quoted = |text: &str| {
        text.lines().map(|line| format!("\"{}\"\r\n", line.replace(',', "\",\""))).collect::<String>()
    };
    for text in [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace('\n', ",\r\n"),
        CLEAN.replace('\n', "\n\n ,,,,\n"),
        CLEAN.replace("id,time", " ID ,Time").trim_end().into(),
        CLEAN.replace("car 1", "car\u{a0}1\0"),
        CLEAN.replace("121.4", "1.214E+02").replace("31.25,", "31.25,N/A"),
        CLEAN.replace("31.25,", "31.25,-1"),
        CLEAN.replace("speed", "speed,note").replace("10.5", "10.5,\"a \"\"b\"\",\nc\""),
        CLEAN.replace("speed", "speed,note").replace("10.5", "10.5,\"never closed"),
        CLEAN.replace("007", "id,time,lon,lat,speed\n007"),
        format!("sep=,\nFleet report, by time\n\n{CLEAN}"),
        quoted(CLEAN).replace('.', ","),
    ] {
        assert_reads_as_clean(json!({}), &text);
    }
    let rows = CLEAN.split_once('\n').unwrap().1;
    for text in [rows, CLEAN, &format!("Report\n\n{}", rows.replace(',', ";"))] {
        assert_reads_as_clean(json!({"columns": ["id", "time", "lon", "lat", "speed"]}), text);
    }
}

#[test]
fn json_fields_may_be_nested_quoted_or_in_another_case() {
    let changes =
        json!({"format": "jsonl", "position": {"lat": "gps.lat", "lon": "gps.lon", "speed": "speed"}});
    let text = r#"{"ID": "x", "id": "car\u00201", "time": 1760864400000, "gps": {"lat": 31.2, "lon": "121.4"}, "Speed": 10.5, "more": [{}]}

        {"id": "007", "time": "2025-10-19T11:00:10+02:00", "gps.lat": 31.25, "gps.lon": -121.5, "speed": null}"#;
    assert_reads_as_clean(changes.clone(), text);
    let bad = decode(changes, "[1]\n{\"id\": 1\n{\"id\": [1]}\n{\"id\": 1}").unwrap().rejected.clone();
    assert_eq!(bad.iter().map(|bad| bad.line).collect::<Vec<_>>(), [1, 2, 3, 4]);
}

#[test]
fn a_bad_row_is_kept_with_its_line_and_reason_and_costs_no_other() {
    for (row, fault, says) in [
        ("a,2025-10-19 09:00:05,121,4,31,2,10", Fault::Malformed, "7 cells, where 5"),
        ("a,2025-10-19 09:00:05,121.4,31.", Fault::Malformed, "4 cells, where 5"),
        ("\"a,2025-10-19 09:00:05,121.4,31.2,10", Fault::Malformed, "not closed"),
        (" ,2025-10-19 09:00:05,121.4,31.2,10", Fault::BadKey, "`id` is missing"),
        ("a,soon,121.4,31.2,10", Fault::BadTime, "\"soon\" is not a time"),
        ("a,2025-10-19 09:00:05,31.2,121.4,10", Fault::BadNumber, "between -90 and 90"),
        ("a,2025-10-19 09:00:05,121.4,inf,10", Fault::BadNumber, "not a number"),
        ("a,2025-10-19 09:00:05,121.4,31.2,fast", Fault::BadNumber, "`speed`"),
        ("a,2025-10-19 09:00:05,,,10", Fault::NoFix, "`lon` is missing"),
        ("a,2025-10-19 09:00:05,0,0,10", Fault::NoFix, "(0, 0)"),
        ("a,1970-01-01 00:00:05,121.4,31.2,10", Fault::ImpossibleDate, "outside"),
        ("a,2099-01-01 00:00:05,121.4,31.2,10", Fault::ImpossibleDate, "outside"),
    ] {
        let batch = decode(json!({}), &CLEAN.replace("007", &format!("{row}\n007"))).unwrap();
        let [rejection] = &batch.rejected[..] else { panic!("{row}: {:?}", batch.rejected) };
        assert_eq!((rejection.line, rejection.fault, rejection.text.as_str()), (3, fault, row));
        assert!(rejection.reason.contains(says), "{}", rejection.reason);
        assert_eq!(batch.rows.iter().map(|row| row.line).collect::<Vec<_>>(), [2, 4]);
    }
}

#[test]
fn a_header_that_does_not_fit_is_explained() {
    for (changes, text, says) in [
        (
            json!({}),
            CLEAN.replace("lat,", "latitude,"),
            "line 1: the header has no column `lat`; did you mean `latitude`?",
        ),
        (json!({}), CLEAN.replace("speed", "speed,lat"), "two columns named `lat`"),
        (json!({}), CLEAN.split_once('\n').unwrap().1.into(), "list its `columns`"),
        (json!({"columns": ["id", "time", "lon", "lat", "speed", "more"]}), CLEAN.into(), "lists 6 columns"),
    ] {
        let error = decode(changes, &text).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn validity_and_receive_time_clean_a_fix() {
    let changes = json!({"time": {"field": "time", "received": "at"}, "position": {"lat": "lat", "lon": "lon", "valid": "ok"}});
    let text = "id,time,at,lon,lat,ok\n\
        a,2006-03-05 09:00:00,2025-10-19 09:00:02,1,1,A\n\
        a,2025-10-19 17:00:00,2025-10-19 09:00:03,1,1,A\n\
        a,2025-10-29 09:00:00,2025-10-19 09:00:04,1,1,A\n\
        a,2025-10-19 09:00:05,2025-10-19 09:00:05,1,1,V\n";
    let batch = decode(changes, text).unwrap();
    assert_eq!(
        (batch.rows[0].time.to_string().as_str(), batch.rows[0].time_corrected),
        ("2025-10-19T09:00:00Z", true)
    );
    assert_eq!(batch.rows[1].clock_claim.to_string(), "2025-10-19T09:00:03Z");
    assert_eq!(
        batch.rejected.iter().map(|bad| bad.fault).collect::<Vec<_>>(),
        [Fault::ImpossibleDate, Fault::NoFix]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn keys_written_by_a_csv_library_come_back(keys in prop::collection::vec("a[a\",\n é]{0,90}a|b{1,90}", 0..8)) {
        let mut writer = csv::Writer::from_writer(CLEAN.split_inclusive('\n').next().unwrap().as_bytes().to_vec());
        keys.iter().for_each(|key| writer.write_record([key, "1760864400", "1", "2", "3"]).unwrap());
        let batch = decode(json!({}), str::from_utf8(&writer.into_inner().unwrap()).unwrap()).unwrap();
        prop_assert_eq!(fixes(&batch).into_iter().map(|(key, _)| key).collect::<Vec<_>>(), keys);
    }

    #[test]
    fn where_text_is_cut_changes_nothing(text in "(a,1760864400,1,2,3\n|\"|\"\"|,|\n|\r| |é|1){0,40}", cut in any::<prop::sample::Index>()) {
        let (layout, _) = Layout::detect(&schema(json!({})), CLEAN.as_bytes(), true).unwrap().unwrap();
        let (head, tail) = text.split_at(layout.complete_len(&text.as_bytes()[..cut.index(text.len() + 1)]));
        let mut decoder = Decoder::new(schema(json!({})), layout, 0, "test".into());
        let whole = decoder.decode(Batch::of_text(text.as_bytes()), 1);
        let parts = [decoder.decode(Batch::of_text(head.as_bytes()), 1), decoder.decode(Batch::of_text(tail.as_bytes()), 1 + head.matches('\n').count() as u64)];
        prop_assert_eq!(parts.iter().flat_map(fixes).collect::<Vec<_>>(), fixes(&whole));
        prop_assert_eq!(parts.iter().flat_map(|part| part.rejected.clone()).collect::<Vec<_>>(), whole.rejected.clone());
    }

    #[test]
    fn any_time_is_a_row_or_a_rejection(time in r"[0-9]{0,20}|([0-9]{1,5}|Jan|PM|UTC|[-/.: +TZé年]){1,14}") {
        let changes = json!({"position": {"lat": "lat", "lon": "lon", "clean": false}});
        let batch = decode(changes, &format!("id,time,lon,lat\na,{time},1,2\n")).unwrap();
        prop_assert_eq!(batch.rows.len() + batch.rejected.len(), 1);
    }
}

#[test]
fn a_message_with_tabs_may_end_in_an_empty_cell() {
    let columns = json!({"columns": ["id", "time", "lon", "lat", "speed"]});
    let text = CLEAN.replace(',', "\t");
    let messages = text.split_inclusive('\n').skip(1).map(|line| Message {
        bytes: line.as_bytes(),
        origin: (0, 0),
        arrived: Timestamp::MAX,
    });
    let batch = MessageDecoder::new(schema(columns)).unwrap().decode(messages, &["topic".into()]);
    assert_eq!(fixes(&batch), fixes(&decode(json!({}), CLEAN).unwrap()));
}

#[test]
fn a_flag_may_be_written_as_a_decimal() {
    let position = json!({"position": {"lat": "lat", "lon": "lon", "valid": "valid", "ignition": "acc"}});
    let rows =
        ["0.0;1.0", "1.0;0,0", "1;01"].map(|flags| format!("a;1760000400;121.4;31.2;{flags}\n")).concat();
    let batch = decode(position, &format!("id;time;lon;lat;valid;acc\n{rows}")).unwrap();
    assert_eq!(Vec::from_iter(batch.rejected.iter().map(|bad| bad.fault)), [Fault::NoFix]);
    assert_eq!(Vec::from_iter(batch.rows.iter().map(|row| row.signals.ignition)), [Some(false), Some(true)]);
}
