//! What must hold for any bytes that a decoder is given: no panic, no hang and no great allocation.

#[allow(dead_code)]
#[path = "../../../crates/jt808/tests/exercise/mod.rs"]
mod jt808;
mod rig;
#[allow(dead_code)]
#[path = "../../../edge-agent/src/spool/mod.rs"]
mod spool;
mod state;

use std::{fs, path::Path};

use ebbway_crds::Manifest;
use ebbway_geo::{FenceSet, Point, Shape, geojson};
use ebbway_records::{Batch, Decoder, Layout, Schema};
use ebbway_tables::{Customs, Plan};
use serde_json::{Value, json};

use crate::{
    rig::Rig,
    spool::{Cursor, Spool},
};

pub struct Target {
    pub name: &'static str,
    pub exercise: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 7] = [
    Target {
        name: "jt808",
        exercise: jt808::exercise,
        seeds: || vec![b"\x7e\x00\x02\x00\x00\x01\x38\x00\x13\x80\x00\x00\x01\xa9\x7e".into()],
    },
    Target { name: "spool", exercise: read_spool, seeds: spools },
    Target { name: "state", exercise: state::exercise, seeds: state::seeds },
    Target { name: "spec", exercise: check_spec, seeds: examples },
    Target { name: "sql", exercise: run_query, seeds: || Vec::from(QUERIES.map(Vec::from)) },
    Target { name: "records", exercise: decode_records, seeds: || Vec::from(RECORDS.map(Vec::from)) },
    Target { name: "fences", exercise: use_fences, seeds: || Vec::from(FENCES.map(Vec::from)) },
];

/// The first byte picks the window.
const QUERIES: [&str; 5] = [
    "0SELECT id, CASE WHEN speed BETWEEN 1 AND 50 THEN upper(id) || 'x' ELSE substr(kind, -2, 1) END FROM cars WHERE kind LIKE 'a%' OR speed IN (1, 2)",
    "1SELECT kind, count(DISTINCT id), stddev(speed), first(lat), round(avg(speed), 2) FROM cars GROUP BY kind HAVING max(speed) > 3 ORDER BY 2 DESC LIMIT 2 OFFSET 1",
    "1SELECT a.id, sum(b.speed % 7), min(a.speed / 0) FROM cars a LEFT JOIN cars b USING (kind) GROUP BY a.id",
    "2SELECT DISTINCT CAST(speed AS INTEGER) * -9223372036854775807, coalesce(nullif(kind, 'a'), abs(lon)) FROM cars",
    "3SELECT sum(speed), last(kind), replace(trim(id), 'a', 'bb') FROM cars GROUP BY id",
];
const RECORDS: [&str; 3] = [
    "Export\r\nID;time;lat;lon;speed;kind\r\n\"a\"\"\";31/01/2025 08:00:00;31,2;121,4;7,5;\"x\ny\"\r\n",
    "id,time,lat,lon,speed,kind\na,1760000400000,31.2,121.4,,1e3\nb,2025-01-06T06:00:00.5+08:00,-1,2,NaN,\n",
    r#"{"id": "\u6caa", "time": "2025-01-06 06:00", "lat": "31.2", "lon": 121.4, "kind": {"a": [1, null]}}"#,
];
const FENCES: [&str; 3] = [
    r#"{"type": "MultiPolygon", "coordinates": [[[[179, 0], [-179, 0], [-179, 2], [179, 0]], [[179.5, 0.1], [180, 0.1], [180, 0.4]]]]}"#,
    r#"{"type": "Feature", "id": 7, "properties": {"radius": 90, "vehicles": "(2:a,b)"}, "geometry": {"type": "Point", "coordinates": [1, 89]}}"#,
    r#"{"features": [{"properties": {"width": "5"}, "geometry": {"type": "LineString", "coordinates": [[0, 0], [1, 1, 9], [1, 1]]}}]}"#,
];

fn examples() -> Vec<Vec<u8>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples")).unwrap();
    let mut examples = Vec::from_iter(entries.map(|entry| fs::read(entry.unwrap().path()).unwrap()));
    examples.sort();
    examples
}

/// The operator gives its workers what it has read, so that must be read back the same.
fn check_spec(bytes: &[u8]) {
    if let Ok(Manifest { name, topology, policy, .. }) = Manifest::parse(&String::from_utf8_lossy(bytes)) {
        _ = Plan::check(&topology, &Customs::default());
        let again = Manifest::parse(&Manifest::write(&name, &topology, &policy))
            .expect("what is written can be read");
        assert_eq!(
            (again.topology.stages, again.topology.sinks, again.policy),
            (topology.stages, topology.sinks, policy)
        );
    }
}

fn run_query(bytes: &[u8]) {
    let windows = [
        Value::Null,
        json!({"size": "2m", "slide": "1m"}),
        json!({"rows": 3}),
        json!({"rows": 2, "perKey": true}),
    ];
    if let Some((first, sql)) = bytes.split_first() {
        let query = json!({"sql": String::from_utf8_lossy(sql), "window": windows[usize::from(first % 4)]});
        if let Some(mut rig) = Rig::open(json!([{"name": "q", "query": query}]), Default::default()) {
            rig.feed(0..12);
            rig.close();
        }
    }
}

fn decode_records(bytes: &[u8]) {
    let mut source = rig::source();
    source.format =
        if bytes.starts_with(b"{") { ebbway_crds::Format::Jsonl } else { ebbway_crds::Format::Csv };
    let mut schema = Schema::new(&ebbway_crds::Source { columns: None, ..source }, &[]).unwrap();
    schema.want(&["kind".into()]);
    if let Ok(Some((layout, start))) = Layout::detect(&schema, bytes, true) {
        let batch = Decoder::new(schema, layout, 0, "".into()).decode(Batch::of_text(&bytes[start..]), 1);
        for row in &batch.rows {
            let Point { lon, lat } = row.fix().point;
            assert!(
                !batch.key(row).is_empty()
                    && batch.values(row).len() == 1
                    && lon.abs() <= 180.0
                    && lat.abs() <= 90.0
            );
        }
    }
}

/// What is written of a fence is read back, and a safe zone agrees with the shapes.
fn use_fences(bytes: &[u8]) {
    _ = geojson::read(bytes, "fence", |feature| {
        feature.to_json().for_each(|json| {
            geojson::read(json.to_string().as_bytes(), "", |_| true).expect("what is written can be read")
        });
        let set = FenceSet::from_iter(
            feature.parts.iter().map(|part| (feature.fence.clone(), Shape::new(part).into())),
        );
        let is_inside = |point| set.reaches(&feature.fence.name, point, 0.0);
        for point in
            [(0.5, 0.5), (179.9, 0.2), (-179.9, 0.3), (1.0, 89.0)].map(|(lon, lat)| Point::new(lon, lat))
        {
            let near = Point::new(point.lon + 0.01, point.lat - 0.003);
            assert!(!set.safe_zone(point).contains(near) || is_inside(point) == is_inside(near));
        }
        true
    });
}

const SEGMENT: &str = "00000000000000000000.spool";

fn spools() -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = Spool::open(folder.path(), u64::MAX, u64::MAX).unwrap();
    RECORDS.iter().for_each(|record| spool.append(2, record.as_bytes()).unwrap());
    vec![fs::read(folder.path().join(SEGMENT)).unwrap()]
}

/// Whatever the damage, only what was written comes back, and more can be added.
fn read_spool(bytes: &[u8]) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    fs::write(folder.path().join(SEGMENT), bytes).unwrap();
    let (mut spool, mut cursor) = (Spool::open(folder.path(), u64::MAX, u64::MAX).unwrap(), Cursor::at(0));
    let added_at = spool.end();
    spool.append(100, b"added").unwrap();
    let mut frames = Vec::from_iter(std::iter::from_fn(|| spool.read(&mut cursor).unwrap()));
    assert_eq!(frames.pop().map(|last| (last.first, last.payload)), Some((added_at, b"added".into())));
    assert!(frames.iter().all(|frame| frame.payload == RECORDS[frame.first as usize / 2].as_bytes()));
}
