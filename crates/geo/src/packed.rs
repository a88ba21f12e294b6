//! Paths as they are stored. Coordinates are nearly always short decimals, and as steps they take a quarter of the room.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Point;

#[derive(Serialize, Deserialize)]
enum Packed<'a> {
    /// The units in a degree, and each point less the one before.
    Steps(u32, Vec<[i64; 2]>),
    Exact(Cow<'a, [Point]>),
}

fn pack(path: &[Point]) -> Packed<'_> {
    let in_units = |per_degree: u32| {
        let units = |degrees: f64| {
            Some((degrees * f64::from(per_degree)).round() as i64)
                .filter(|&units| units as f64 / f64::from(per_degree) == degrees)
        };
        let (mut last, mut steps) = ([0; 2], Vec::with_capacity(path.len()));
        for point in path {
            let [east, north] = [units(point.lon)?, units(point.lat)?];
            steps.push([east - last[0], north - last[1]]);
            last = [east, north];
        }
        Some(Packed::Steps(per_degree, steps))
    };
    [1_000_000, 10_000_000, 1_000_000_000]
        .into_iter()
        .find_map(in_units)
        .unwrap_or(Packed::Exact(path.into()))
}

fn unpack(packed: Packed) -> Vec<Point> {
    match packed {
        Packed::Exact(path) => path.into(),
        Packed::Steps(per_degree, steps) => {
            let (mut lon, mut lat, per_degree) = (0i64, 0i64, f64::from(per_degree));
            let step = |[east, north]: [i64; 2]| {
                (lon, lat) = (lon.wrapping_add(east), lat.wrapping_add(north));
                Point::new(lon as f64 / per_degree, lat as f64 / per_degree)
            };
            steps.into_iter().map(step).collect()
        }
    }
}

pub(crate) mod path {
    use super::*;

    pub fn serialize<S: Serializer>(path: &[Point], serializer: S) -> Result<S::Ok, S::Error> {
        pack(path).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Point>, D::Error> {
        Packed::deserialize(deserializer).map(unpack)
    }
}

pub(crate) mod paths {
    use super::*;

    pub fn serialize<S: Serializer>(paths: &[Vec<Point>], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(paths.iter().map(|path| pack(path)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Vec<Point>>, D::Error> {
        Ok(Vec::<Packed>::deserialize(deserializer)?.into_iter().map(unpack).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_path_comes_back_exactly(corners in prop::collection::vec((-360.0..360.0, -90.0..90.0), 1..20), decimals in 0usize..18) {
            let written = |degrees: f64| format!("{degrees:.decimals$}").parse().unwrap();
            let path = Vec::from_iter(corners.into_iter().map(|(lon, lat)| Point::new(written(lon), written(lat))));
            prop_assert!(decimals > 9 || matches!(pack(&path), Packed::Steps(..)));
            prop_assert_eq!(unpack(pack(&path)), path.clone());
        }
    }
}
