use std::f64::consts::TAU;

use ebbway_geo::Point;
use rand::{Rng, RngExt};

use crate::generator;

const CITY_SPACING_M: f64 = 40_000.0;
const SOUTH_WEST: Point = Point::new(117.0, 30.0);

/// The cities that a fleet lives in, on a square grid.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub seed: u64,
    pub cities: u32,
}

/// A round patch of land.
#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub centre: Point,
    pub radius_m: f64,
}

impl Region {
    fn city(&self, city: u32) -> Area {
        let side = (self.cities - 1).isqrt() + 1;
        let spacing_m = CITY_SPACING_M.min(2_000_000.0 / f64::from(side));
        let centre = SOUTH_WEST
            .moved(0.0, f64::from(city / side) * spacing_m)
            .moved(f64::from(city % side) * spacing_m, 0.0);
        Area { centre, radius_m: spacing_m * generator(self.seed, b'c', city).random_range(0.25..0.45) }
    }

    pub(crate) fn home(&self, vehicle: u32) -> Area {
        self.city(vehicle % self.cities)
    }

    /// A closed ring of `edges` edges.
    pub fn city_limits(&self, city: u32, edges: u32) -> Vec<Point> {
        self.city(city).ragged_ring(edges, &mut generator(self.seed, b'l', city))
    }

    /// Roughly the limits of the vehicle's city, but like no other ring.
    pub fn personal_fence(&self, vehicle: u32, edges: u32) -> Vec<Point> {
        self.home(vehicle).ragged_ring(edges, &mut generator(self.seed, b'p', vehicle))
    }
}

impl Area {
    /// Mostly inside, and now and then beyond the edge.
    pub fn random_place(&self, random: &mut impl Rng) -> Point {
        self.at(random.random_range(0.0..TAU), random.random_range(0.0..1.3))
    }

    fn at(&self, bearing: f64, radii: f64) -> Point {
        self.centre.moved(bearing.sin() * radii * self.radius_m, bearing.cos() * radii * self.radius_m)
    }

    fn ragged_ring(&self, edges: u32, random: &mut impl Rng) -> Vec<Point> {
        let waves = [(3.0, 0.15), (7.0, 0.08), (23.0, 0.04)]
            .map(|(count, height)| (count, height, random.random_range(0.0..TAU)));
        let corner = |index| {
            let bearing = -TAU * f64::from(index) / f64::from(edges);
            let swell: f64 =
                waves.iter().map(|(count, height, phase)| height * (count * bearing + phase).sin()).sum();
            self.at(bearing, 1.0 + swell + random.random_range(-0.01..0.01))
        };
        let mut ring: Vec<Point> = (0..edges).map(corner).collect();
        ring.push(ring[0]);
        ring
    }
}
