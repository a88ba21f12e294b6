use ebbway_geo::Point;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::harness::*;

#[test]
fn parked_on_the_border_is_one_visit() {
    let rows = places(&[0, 97, 103, 97, 103, 119]);
    assert_eq!(Job::geofence(json!({})).drive(&rows, "").timeline(), "enter depot 0");
    assert_eq!(
        Job::geofence(json!({"margin": 10})).drive(&rows, "").timeline(),
        "enter depot 0, exit depot 50"
    );
}

#[test]
fn only_a_stay_as_long_as_dwell_is_a_visit() {
    let rows = places(&[&[-200, 0, 200, 200][..], &[0; 13], &[200]].concat());
    assert_eq!(
        Job::geofence(json!({"dwell": "60s"})).drive(&rows, "").timeline(),
        "enter depot 40, exit depot 170"
    );
    let with_crossings = Job::geofence(json!({"dwell": "60s", "crossings": true}));
    assert_eq!(with_crossings.drive(&rows, "").timeline(), "cross depot 10, enter depot 40, exit depot 170");
}

#[test]
fn a_pass_between_two_fixes_is_a_crossing_on_request() {
    let rows = track([(0, -200, 72), (20, 200, 72), (40, 600, 72), (1000, -200, 72)]);
    let mut job = Job::geofence(json!({"crossings": true}));
    job.fences = vec![
        circle("gate", 0.0, 50.0),
        feature(
            "LineString",
            json!([at(300.0, -500.0), at(300.0, 500.0)]),
            json!({"name": "road", "width": 10}),
        ),
        feature(
            "Polygon",
            json!([[at(500.0, -9.0), at(520.0, 0.0), at(500.0, 9.0)]]),
            json!({"name": "toll"}),
        ),
    ];
    assert_eq!(job.drive(&rows, "").timeline(), "cross gate 10, cross road 25, cross toll 35");
    job.spec["stages"][0]["geofence"] = json!({});
    assert_eq!(job.drive(&rows, "").timeline(), "");
}

#[test]
fn exit_comes_before_the_entry_next_door() {
    let mut job = Job::geofence(json!({}));
    job.fences = vec![circle("a", 0.0, 100.0), circle("b", 300.0, 100.0)];
    assert_eq!(job.drive(&places(&[300, 0]), "").timeline(), "enter b 0, exit b 10, enter a 10");
}

#[test]
fn newest_fix_first_gives_the_events_of_time_order() {
    let rows = track([(300, 500, 9), (200, 0, 9), (100, 0, 9), (0, -500, 9)]);
    assert_eq!(Job::geofence(json!({})).drive(&rows, "").timeline(), "enter depot 100, exit depot 300");
}

#[test]
fn expiry_of_state_is_no_event() {
    let mut job = Job::geofence(json!({}));
    job.policy = json!({"expiry": "1s"});
    let outcome = job.drive(&track([(0, 0, 0), (5000, 0, 0), (90_000, 0, 0)]), "");
    assert_eq!((outcome.timeline().as_str(), outcome.count("sdo", "misses")), ("enter depot 0", 2));
}

#[test]
fn a_route_reaches_half_its_width_to_each_side() {
    let mut job = Job::geofence(json!({"margin": 0}));
    job.fences = vec![feature(
        "LineString",
        json!([at(0.0, -900.0), at(0.0, 900.0)]),
        json!({"name": "road", "width": 100}),
    )];
    assert_eq!(job.drive(&places(&[-51, -49, 49, 51]), "").timeline(), "enter road 10, exit road 30");
}

#[test]
fn features_of_one_name_are_parts_of_one_fence() {
    let mut job = Job::geofence(json!({}));
    job.fences = vec![circle("yard", 0.0, 100.0), circle("yard", 150.0, 100.0)];
    assert_eq!(job.drive(&places(&[0, 75, 200, 400]), "").timeline(), "enter yard 0, exit yard 30");
}

#[test]
fn a_vehicle_drives_through_a_fence_on_the_date_line() {
    let mut job = Job::geofence(json!({}));
    let ring = json!([[[179.99, -17.0], [-179.99, -17.0], [-179.99, -16.0], [179.99, -16.0]]]);
    job.fences = vec![feature("Polygon", ring, json!({"name": "strait"}))];
    let lons = [179.98, 179.995, -179.995, -179.98];
    let rows: String =
        (0..).zip(lons).map(|(minute, lon)| row("car", 60 * minute, [lon, -16.5], 60.0)).collect();
    assert_eq!(job.drive(&rows, "").timeline(), "enter strait 60, exit strait 180");
}

#[test]
fn a_fence_for_some_vehicles_ignores_the_others() {
    let mut job = Job::geofence(json!({}));
    job.policy = json!({"maxObjects": 1});
    job.fences = vec![
        with(circle("home", 0.0, 100.0), "vehicles", json!(["a", 12])),
        with(circle("home", 300.0, 100.0), "vehicles", json!(["b"])),
    ];
    let rows: String = [(0, 0.0), (10, 300.0)]
        .into_iter()
        .flat_map(|(second, east_m)| {
            ["a", "12", "b", "c"].map(|vehicle| row(vehicle, second, at(east_m, 0.0), 0.0))
        })
        .collect();
    let outcome = job.drive(&rows, "");
    assert_eq!(outcome.timeline(), "enter home 0, enter home 0, exit home 10, exit home 10, enter home 10");
    assert_eq!(
        outcome.events.iter().map(|event| &event["key"]).collect::<Vec<_>>(),
        ["a", "12", "a", "12", "b"]
    );
}

#[test]
fn fences_and_sources_each_have_their_datum_and_events_are_in_wgs84() {
    let places = [
        ("wgs84", [121.4737, 31.2304]),
        ("gcj02", [121.478_223_06, 31.228_457_74]),
        ("bd09", [121.484_781_47, 31.234_310_59]),
    ];
    for (fence_datum, centre) in places {
        for (source_datum, fix) in places {
            let mut job = Job::geofence(json!({"datum": fence_datum}));
            job.source()["position"]["datum"] = source_datum.into();
            job.fences = vec![feature("Point", json!(centre), json!({"name": "spot", "radius": 1}))];
            let [event] = &job.drive(&row("car", 0, fix, 0.0), "").events[..] else {
                panic!("{fence_datum} {source_datum}")
            };
            let place = Point::new(event["lon"].as_f64().unwrap(), event["lat"].as_f64().unwrap());
            assert!(place.distance_m(Point::new(121.4737, 31.2304)) < 0.01);
        }
    }
}

#[test]
fn a_random_walk_agrees_with_testing_every_fence_at_every_fix() {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
    // Squares, each with a flag for whether the vehicle is visiting it.
    let mut squares: Vec<_> = (0..40)
        .map(|_| {
            (
                random.random_range(-2000.0..2000.0),
                random.random_range(-2000.0..2000.0),
                random.random_range(30.0..600.0),
                false,
            )
        })
        .collect();
    let place = |east: f64, north: f64| [10.0 + east / 111_319.49, north / 110_574.28];
    let mut job = Job::geofence(json!({}));
    job.fences = (10..)
        .zip(&squares)
        .map(|(name, &(x, y, half, _))| {
            let ring = [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)]
                .map(|(dx, dy)| place(x + dx * half, y + dy * half));
            feature("Polygon", json!([ring]), json!({"name": name}))
        })
        .collect();
    let (mut east, mut north, mut rows, mut expected) = (0.0f64, 0.0f64, String::new(), Vec::new());
    for second in 0..20_000 {
        [east, north] =
            [east, north].map(|metres| (metres + random.random_range(-60.0..60.0)).clamp(-2500.0, 2500.0));
        rows += &row("car", second, place(east, north), 0.0);
        for (kind, visiting) in [("exit", true), ("enter", false)] {
            for (name, (x, y, half, visits)) in
                (10..).zip(&mut squares).filter(|(_, square)| square.3 == visiting)
            {
                let outside_m =
                    ((east - *x).abs() - *half).max(0.0).hypot(((north - *y).abs() - *half).max(0.0));
                *visits = outside_m <= if visiting { 20.0 } else { 0.0 };
                expected.extend((*visits != visiting).then(|| format!("{kind} {name} {second}")));
            }
        }
    }
    assert!(expected.len() > 1000);
    assert!(job.drive(&rows, "").timeline() == expected.join(", "));
}
