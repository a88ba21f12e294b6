use std::{collections::BTreeSet, sync::Arc};

use ebbway_crds::{Datum, Region};
use ebbway_geo::*;
use geographiclib_rs::{DirectGeodesic, Geodesic};
use proptest::{prelude::*, test_runner::RngSeed};

fn set(outlines: impl IntoIterator<Item = Outline>) -> FenceSet {
    let fence = |index: usize| Fence { name: index.to_string().into(), speed_limit_kmh: None };
    outlines
        .into_iter()
        .enumerate()
        .map(|(index, outline)| (fence(index), Arc::new(Shape::new(&outline))))
        .collect()
}

fn path(points: &[(f64, f64)]) -> Vec<Point> {
    points.iter().map(|&(lon, lat)| Point::new(lon, lat)).collect()
}

fn polygon(rings: &[&[(f64, f64)]]) -> FenceSet {
    set([Outline::polygon(rings.iter().map(|ring| path(ring)).collect()).unwrap()])
}

fn names(fences: &FenceSet, point: Point) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    fences.containing(point, |fence| _ = names.insert(fence.name.to_string()));
    names
}

fn holds(fences: &FenceSet, lon: f64, lat: f64) -> bool {
    !names(fences, Point::new(lon, lat)).is_empty()
}

/// The even-odd rule with borders included, in exact integers.
fn naively_holds(rings: &[Vec<(i64, i64)>], (x, y): (i64, i64)) -> bool {
    let mut inside = false;
    for ring in rings {
        for (&(ax, ay), &(bx, by)) in ring.iter().zip(ring.iter().cycle().skip(1)) {
            let cross = (bx - ax) * (y - ay) - (by - ay) * (x - ax);
            if cross == 0 && (x - ax) * (x - bx) <= 0 && (y - ay) * (y - by) <= 0 {
                return true;
            }
            inside ^= (ay > y) != (by > y) && cross * (by - ay) > 0;
        }
    }
    inside
}

/// Random shapes and places within about 10 km of a centre that may be on the date line or far north.
fn scene() -> impl Strategy<Value = (Vec<Outline>, Vec<Point>)> {
    prop::sample::select(vec![(121.4, 31.2), (105.0, 35.0), (180.0, -17.0), (-180.0, 0.0), (15.0, 84.0)])
        .prop_flat_map(|(lon, lat)| {
            let point =
                move || (-0.1..0.1, -0.1..0.1).prop_map(move |(x, y)| Point::new(lon + x, lat + y).wrapped());
            let outline = prop_oneof![
                prop::collection::vec(point(), 3..150).prop_map(|ring| Outline::polygon(vec![ring])),
                (point(), 10.0..5000.0).prop_map(|(centre, radius)| Outline::circle(centre, radius)),
                (prop::collection::vec(point(), 2..20), 10.0..3000.0)
                    .prop_map(|(path, width)| Outline::route(path, width)),
            ];
            (
                prop::collection::vec(outline.prop_map(Result::unwrap), 1..10),
                prop::collection::vec(point(), 20),
            )
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn index_agrees_with_plain_ray_casting(
        rings in prop::collection::vec(prop::collection::vec((-12..12i64, -12..12i64), 6..200), 1..4),
        centre in prop::sample::select(vec![0.0, 180.0]),
    ) {
        let place = |(x, y): (i64, i64)| Point::new(centre + x as f64, y as f64).wrapped();
        let fences = set([Outline::polygon(rings.iter().map(|ring| ring.iter().copied().map(place).collect()).collect()).unwrap()]);
        for cell in (-13..13).flat_map(|x| (-13..13).map(move |y| (x, y))) {
            prop_assert_eq!(!names(&fences, place(cell)).is_empty(), naively_holds(&rings, cell), "{:?}", cell);
        }
    }

    #[test]
    fn nothing_changes_inside_a_safe_zone(
        (outlines, places) in scene(),
        datum in prop::sample::select(vec![Datum::Wgs84, Datum::Gcj02, Datum::Bd09]),
    ) {
        let (fences, map) = (set(outlines), Map::new(datum, &[]));
        let mut probes = 0;
        for &place in &places {
            let projected = map.project(place);
            let zone = map.unproject_zone(fences.safe_zone(projected), projected, place);
            for &target in &places {
                // The last point in the zone on the way to the target.
                let edge = (0..30).fold(0.0, |along, step| {
                    let further = along + 0.5f64.powi(step);
                    if zone.contains(place.towards(target, further)) { further } else { along }
                });
                probes += usize::from(edge > 0.0 && target != place);
                prop_assert_eq!(names(&fences, map.project(place.towards(target, edge))), names(&fences, projected));
            }
        }
        prop_assert!(probes > 200, "zones are too often empty: {probes}");
    }

    #[test]
    fn a_track_meets_every_fence_that_it_passes_through((outlines, places) in scene()) {
        let fences = set(outlines);
        for track in places.windows(2).filter(|track| track[0].lat < 80.0) {
            let mut met = &names(&fences, track[0]) | &names(&fences, track[1]);
            fences.met(track[0], track[1], |fence, along| {
                assert!(fences.reaches(&fence.name, track[0].towards(track[1], along), 5.0));
                met.insert(fence.name.to_string());
            });
            for step in 1..50 {
                prop_assert!(names(&fences, track[0].towards(track[1], f64::from(step) / 50.0)).is_subset(&met));
            }
        }
    }

    #[test]
    fn distances_agree_with_geodesics(lat in -89.0..89.0, lon in -180.0..180.0, heading in 0.0..360.0, power in 0.0..7.17f64) {
        let metres = 10f64.powf(power);
        let (far_lat, far_lon) = Geodesic::wgs84().direct(lat, lon, heading, metres);
        let (here, there) = (Point::new(lon, lat), Point::new(far_lon, far_lat));
        let tolerance = if metres < 3e6 { 2e-4 } else { 5e-3 };
        prop_assert!((here.distance_m(there) / metres - 1.0).abs() < tolerance);
        prop_assert!((here.hop_m(there) / metres - 1.0).abs() < tolerance);
        if metres < 3e6 {
            prop_assert!(holds(&set([Outline::circle(here, metres * 1.001).unwrap()]), far_lon, far_lat));
            prop_assert!(!holds(&set([Outline::circle(here, metres * 0.999).unwrap()]), far_lon, far_lat));
        }
    }
}

#[test]
fn margin_is_measured_in_metres_from_shell_and_holes() {
    let shell = [(10.0, 60.0), (11.0, 60.0), (11.0, 61.0), (10.0, 61.0)];
    let fences = polygon(&[&shell, &[(10.4, 60.4), (10.6, 60.4), (10.6, 60.6), (10.4, 60.6)]]);
    for (border, east, north) in
        [((11.0, 60.5), 1.0, 0.0), ((10.5, 61.0), 0.0, 1.0), ((10.4, 60.5), 1.0, 0.0)]
    {
        let outside = |metres: f64| Point::new(border.0, border.1).moved(east * metres, north * metres);
        assert!(fences.reaches("0", outside(19.9), 20.0) && !fences.reaches("0", outside(20.1), 20.0));
    }
}

#[test]
fn margin_reaches_across_the_date_line() {
    let fences = polygon(&[&[(179.0, 0.0), (180.0, 0.0), (180.0, 1.0), (179.0, 1.0)]]);
    assert!(fences.reaches("0", Point::new(-179.9999, 0.5), 20.0) && !holds(&fences, -179.9999, 0.5));
    assert!(holds(&fences, -180.0, 0.5));
}

#[test]
fn world_wide_boxes_and_polar_caps_keep_their_meaning() {
    let band = polygon(&[&[(-180.0, -10.0), (180.0, -10.0), (180.0, 10.0), (-180.0, 10.0)]]);
    assert!(holds(&band, 0.0, 0.0) && holds(&band, 179.0, 9.0) && !holds(&band, 0.0, 11.0));
    let cap = polygon(&[&[(0.0, 80.0), (120.0, 80.0), (-120.0, 80.0)]]);
    assert!(holds(&cap, -60.0, 85.0) && holds(&cap, 60.0, 85.0) && !holds(&cap, 60.0, 79.0));
}

#[test]
fn datums_match_the_reference_points() {
    for (wgs84, gcj02, bd09) in [
        ((116.3972, 39.9075), (116.403_443_36, 39.908_903_38), (116.409_817_07, 39.915_244_01)),
        ((114.0579, 22.5431), (114.063_014_00, 22.540_382_81), (114.069_563_99, 22.546_041_56)),
        ((75.9898, 39.4704), (75.992_754_99, 39.470_627_03), (75.999_263_65, 39.476_589_91)),
        ((114.1694, 22.3193), (114.174_367_07, 22.316_550_80), (114.180_927_60, 22.322_222_38)),
        ((113.5439, 22.1987), (113.549_003_30, 22.195_760_84), (113.555_495_51, 22.201_777_77)),
        ((121.5654, 25.0330), (121.569_173_13, 25.030_065_99), (121.575_596_68, 25.036_387_40)),
        // Seoul and Hanoi lie in the box that simpler conversions take for China.
        ((126.978, 37.5665), (126.978, 37.5665), (126.978, 37.5665)),
        ((105.85, 21.03), (105.85, 21.03), (105.85, 21.03)),
    ] {
        for (datum, shown) in [(Datum::Gcj02, gcj02), (Datum::Bd09, bd09)] {
            let (map, place, shown) =
                (Map::new(datum, &[]), Point::new(wgs84.0, wgs84.1), Point::new(shown.0, shown.1));
            assert!(map.project(place).distance_m(shown) < 0.002, "{place:?}");
            assert!(map.unproject(shown).distance_m(place) < 0.01, "{place:?}");
        }
    }
    let google = Map::new(Datum::Gcj02, &[Region::HongKong]);
    assert!(!google.shifts(Point::new(114.1694, 22.3193)) && google.shifts(Point::new(114.0579, 22.5431)));
}

#[test]
fn a_corner_that_is_given_from_both_sides_of_the_date_line_counts_once() {
    let ring = |lons: &[f64]| Outline::polygon(vec![lons.iter().map(|&lon| Point::new(lon, 0.0)).collect()]);
    assert_eq!(ring(&[181.0, -179.0, 17.0]), Err(ebbway_geo::OutlineError::Ring(2)));
    assert_eq!(ring(&[]), Err(ebbway_geo::OutlineError::Ring(0)));
}
