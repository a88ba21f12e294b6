use ebbway_geo::geojson::{Feature, read};

const SQUARE: &str =
    r#"{"coordinates": [[[0, 0, 12.5], [1, 0, 3], [1, 1, 3], [0, 1, 3]]], "type": "Polygon"}"#;
const POINT: &str = r#"{"type": "Point", "coordinates": [1, 2]}"#;

fn features(json: &str) -> Result<Vec<Feature>, String> {
    let mut features = Vec::new();
    let keep = |feature| {
        features.push(feature);
        true
    };
    read(json.as_bytes(), "stem", keep).map_err(|error| error.to_string())?;
    Ok(features)
}

fn feature(geometry: &str, properties: &str) -> String {
    format!(r#"{{"type": "Feature", "id": 7, "geometry": {geometry}, "properties": {properties}}}"#)
}

#[test]
fn name_comes_from_the_property_then_the_id_then_the_file() {
    let list = [
        feature(SQUARE, r#"{"NAME": "depot"}"#),
        feature(SQUARE, "null"),
        feature("null", "{}"),
        SQUARE.into(),
    ];
    for json in [format!(r#"{{"name": "layer", "features": [{}]}}"#, list.join(",")), list.join("\n")] {
        let names: Vec<_> = features(&json).unwrap().into_iter().map(|feature| feature.fence.name).collect();
        assert_eq!(names, ["depot", "7", "stem"]);
    }
}

#[test]
fn properties_read_alike_from_tools_that_keep_them_as_text() {
    let clean = feature(POINT, r#"{"radius": 50, "speedLimit": 30, "vehicles": ["a", 12]}"#);
    let exported = feature(
        POINT,
        r#"{"Radius": "50", "speed_limit": "30", "VEHICLES": "a, 12", "width": null, "name": ""}"#,
    );
    assert_eq!(features(&exported), features(&clean));
    for vehicles in [r#""(2:a,12)""#, r#"["a", 12.0]"#] {
        assert_eq!(features(&clean.replace(r#"["a", 12]"#, vehicles)), features(&clean));
    }
    assert_eq!(features(&clean).unwrap()[0].vehicles, Some(vec!["a".into(), "12".into()]));
}

#[test]
fn a_wrong_fence_is_named_with_its_fault_and_place() {
    for (geometry, properties, says) in [
        (POINT, "{}", "needs the property `radius`"),
        (POINT, r#"{"radius": 0}"#, "must be above 0"),
        (POINT, r#"{"radius": "50 m"}"#, "not a plain number"),
        (r#"{"type": "Point", "coordinates": [31.2, 121.4]}"#, r#"{"radius": 5}"#, "in that order"),
        (r#"{"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [0, 0]]]}"#, "{}", "2 corners"),
        (r#"{"type": "Polygon", "coordinates": [[]]}"#, "{}", "0 corners"),
        (r#"{"type": "Polygon", "coordinates": [[0, 0], [1, 1], [1, 0]]}"#, "{}", "not nested"),
        (r#"{"type": "LineString", "coordinates": [[0, 0], [1, 1]]}"#, "{}", "`width`"),
        (r#"{"type": "Topology"}"#, "{}", "not a GeoJSON geometry"),
    ] {
        let error = features(&feature(geometry, properties)).unwrap_err();
        assert!(error.contains(says) && error.contains("fence \"7\"") && error.contains("line 1"), "{error}");
    }
    assert!(features("").is_err() && features(&"[".repeat(10_000)).is_err());
}

#[test]
fn what_is_written_of_an_outline_round_a_pole_reads_back_the_same() {
    for rings in [
        "[[[0, 80], [-1, 81], [120, 80], [-120, 80], [2, 79]]]",
        "[[[358, 0], [-179, 5], [-179, 2], [179, 0]], [[358.5, 0.125], [180, 0.125], [130, 0.5]]]",
    ] {
        let read = features(&feature(&format!(r#"{{"type": "Polygon", "coordinates": {rings}}}"#), "{}"));
        let written = read.as_ref().unwrap()[0].to_json().next().unwrap();
        assert_eq!(features(&written.to_string()), read);
    }
}
