use ebbway_crds::{Interval, Manifest};

const FLEET: &str = r#"apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: fleet}  # 车队
spec:
  sdoPolicy: fleet
  sources:
    - name: buses
      format: csv
      columns: [id, time, lon, lat, speed]
      key: id
      time: {field: time, zone: Asia/Shanghai}
      position: {lat: lat, lon: lon, speed: speed}
      kafka: {topic: fleet.positions}
  stages:
    - {name: zones, input: buses, geofence: {dwell: 0s}}
    - {name: speeding, input: buses, overspeed: {limit: 80}}
    - name: pace
      query: {sql: SELECT 1, window: {size: 30s, slide: 1s}}
---
apiVersion: ebbway.dev/v1alpha1
kind: SdoPolicy
metadata: {name: fleet}
spec:
  expiry: 30s
  autotune: {targetHitRate: 0.95, maxExpiry: 1h}
---
{apiVersion: v1, kind: Namespace, metadata: {name: other}}
---
"#;

#[test]
fn defaults_are_filled_in_and_the_policy_is_found() {
    let manifest = Manifest::parse(FLEET).unwrap();
    assert_eq!(manifest.topology.stages[0].geofence.as_ref().unwrap().margin, 20.0);
    assert!(manifest.topology.sources[0].position.as_ref().unwrap().clean);
    assert_eq!(manifest.policy.expiry, Some(Interval::from_secs(30)));
}

#[test]
fn a_mistake_has_its_line_and_a_way_out() {
    for (right, wrong, line, says) in [
        ("dwell: 0s", "dwel: 0s", 15, "did you mean `dwell`?"),
        ("dwell: 0s", "dwell: 30", 15, "needs a unit"),
        ("dwell: 0s", "margin: -1", 15, "from 0 to 100000"),
        ("geofence: {dwell: 0s}", "geofence: ", 15, "geofence: {}"),
        ("format: csv", "format: CSV", 8, "did you mean `csv`?"),
        ("input: buses, over", "input: busses, over", 16, "did you mean `buses`?"),
        ("{limit: 80}", "{}", 16, "missing field `limit`"),
        ("limit: 80", "limit: fast", 16, "expected a number"),
        ("overspeed: {limit: 80}", "trips: {slow: {below: -1}}", 16, "at least 0"),
        ("sdoPolicy: fleet", "api: {replicas: 2000}", 5, "from 0 to 1024"),
        ("format: csv", "terminals: {gateway: {replicas: 2000}}\n      format: jt808", 8, "from 0 to 1024"),
        ("sdoPolicy: fleet", "connections: {redis: {url: 'redis://:a/b@host'}}", 5, "refer to a Secret"),
        ("name: speeding", "name: zones", 16, "already taken"),
        ("Asia/Shanghai", "Asia/Shangai", 11, "Asia/Shanghai"),
        ("key: id", "key: ID2", 10, "did you mean `id`?"),
        ("key: id", "key: 12", 10, "put it in quotes"),
        ("key: id", "key: 012", 10, "as a number"),
        ("lat: lat", "lat: y", 12, "as a boolean"),
        ("      key: id\n", "", 7, "needs a `key`"),
        ("sdoPolicy: fleet", "sdoPolicy: flet", 5, "did you mean `fleet`?"),
        ("kind: SdoPolicy", "kind: SDOPolicy", 21, "did you mean `SdoPolicy`?"),
        ("targetHitRate: 0.95", "targetHitRate: 95", 25, "from 0 to 1"),
        ("maxExpiry: 1h", "minExpiry: 2d", 25, "longer than `maxExpiry`"),
        ("{name: fleet}  #", "{name: My_Fleet}  #", 3, "lower-case"),
        ("  expiry: 30s", "\texpiry: [", 24, "not valid YAML"),
    ] {
        let text = FLEET.replacen(right, wrong, 1);
        let mistake = &Manifest::parse(&text).unwrap_err()[0];
        let said = format!("{} {:?}", mistake.problem.message, mistake.problem.help);
        assert!(said.contains(says), "{wrong}: {said}");
        assert_eq!(text[..mistake.span.start].matches('\n').count() + 1, line, "{wrong}: {said}");
    }
}

#[test]
fn a_quoted_boolean_word_is_text() {
    let text = FLEET.replace("lon, lat,", "lon, 'y',").replace("lat: lat", "lat: \"y\"");
    assert_eq!(Manifest::parse(&text).unwrap().topology.sources[0].position.as_ref().unwrap().lat, "y");
}

#[test]
fn hostile_files_are_refused() {
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let twice = FLEET.replace("key: id", "key: id\n      key: time");
    for text in
        [String::new(), "[".repeat(100_000), format!("a0: &a0 x\n{laughs}"), "just text".into(), twice]
    {
        assert!(Manifest::parse(&text).is_err());
    }
}
