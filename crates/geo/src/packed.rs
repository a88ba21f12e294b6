//! Paths as they are stored. Coordinates are nearly always short decimals, and as steps they take a quarter of the room.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Point;

/// The units in a degree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Grid(u32);

impl Grid {
    /// The coarsest that has all of a path's points exactly, and where they are on it.
    pub fn fitting(path: &[Point]) -> Option<(Self, Vec<[i64; 2]>)> {
        [1_000_000, 10_000_000, 1_000_000_000].map(Self).into_iter().find_map(|grid| {
            let mut nodes = Vec::with_capacity(path.len());
            for &point in path {
                // As `round`, which is a call into the C library on x86-64.
                let node =
                    [point.lon, point.lat].map(|it| (it * f64::from(grid.0) + 0.5f64.copysign(it)) as i64);
                nodes.push((grid.point(node) == point).then_some(node)?);
            }
            Some((grid, nodes))
        })
    }

    #[inline]
    pub fn point(self, node: [i64; 2]) -> Point {
        let [lon, lat] = node.map(|units| units as f64 / f64::from(self.0));
        Point::new(lon, lat)
    }
}

#[derive(Serialize, Deserialize)]
enum Packed<'a> {
    /// Each point less the one before.
    Steps(Grid, Vec<[i64; 2]>),
    Exact(Cow<'a, [Point]>),
}

fn pack(path: &[Point]) -> Packed<'_> {
    let Some((grid, nodes)) = Grid::fitting(path) else { return Packed::Exact(path.into()) };
    let mut last = [0; 2];
    let step = |node: [i64; 2]| {
        let [east, north] = std::mem::replace(&mut last, node);
        [node[0] - east, node[1] - north]
    };
    Packed::Steps(grid, nodes.into_iter().map(step).collect())
}

fn unpack(packed: Packed) -> Vec<Point> {
    match packed {
        Packed::Exact(path) => path.into(),
        Packed::Steps(grid, steps) => {
            let mut node = [0i64; 2];
            let step = |[east, north]: [i64; 2]| {
                node = [node[0].wrapping_add(east), node[1].wrapping_add(north)];
                grid.point(node)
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
