//! The area around a point in which no border runs, so that a vehicle there needs no geometry.

use std::hint::select_unpredictable;

use crate::{
    Point,
    point::{Plane, Rect, greater},
};

/// About a millimetre: far above any rounding, far below any receiver's precision.
const SLACK_DEGREES: f64 = 1e-8;

/// An open box whose points are all in the same fences.
#[derive(Clone, Copy, Debug)]
pub struct SafeZone(pub(crate) Rect);

impl SafeZone {
    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        let Rect { west, south, east, north } = self.0;
        (west < point.lon) & (point.lon < east) & (south < point.lat) & (point.lat < north)
    }

    pub fn intersection(self, other: Self) -> Self {
        let (a, b) = (self.0, other.0);
        Self(Rect {
            west: a.west.max(b.west),
            south: a.south.max(b.south),
            east: a.east.min(b.east),
            north: a.north.min(b.north),
        })
    }

    pub(crate) fn square(centre: Point, half_side: f64) -> Self {
        let Point { lon, lat } = centre;
        Self(Rect {
            west: lon - half_side,
            south: lat - half_side,
            east: lon + half_side,
            north: lat + half_side,
        })
    }
}

/// Cuts a zone down until it is clear of every obstacle that it is shown.
pub(crate) struct Clearing {
    pub centre: Point,
    pub zone: SafeZone,
}

impl Clearing {
    pub fn around(centre: Point) -> Self {
        // Further than this is not worth the search.
        Self { centre, zone: SafeZone::square(centre, 0.5) }
    }

    pub fn shift(&mut self, degrees_east: f64) {
        self.centre = self.centre.shifted(degrees_east);
        self.zone.0 = self.zone.0.shifted(degrees_east);
    }

    pub fn finish(self) -> SafeZone {
        let Rect { west, south, east, north } = self.zone.0;
        let slack = SLACK_DEGREES;
        SafeZone(Rect { west: west + slack, south: south + slack, east: east - slack, north: north - slack })
    }

    /// Keeps clear of all of `rect` if it is far for its size. Returns true if it is too near for
    /// that, so that the caller must show what is in it.
    #[inline]
    pub fn avoid_or_open(&mut self, rect: &Rect) -> bool {
        if !self.zone.0.meets(rect) {
            return false;
        }
        let near = self.gap(rect) * 4.0 <= greater(rect.east - rect.west, rect.north - rect.south);
        if !near {
            self.cut_off(rect);
        }
        near
    }

    #[inline]
    pub fn avoid_edge(&mut self, from: Point, to: Point) {
        let rect = Rect::spanning(from, to);
        if self.zone.0.meets(&rect) {
            // A long slanting edge may be far off while its box is near.
            let half_side = Plane::in_degrees(self.centre).nearest(from, to).1 * 0.7;
            if self.gap(&rect) > half_side { self.cut_off(&rect) } else { self.keep_within(half_side) }
        }
    }

    pub fn keep_within(&mut self, degrees: f64) {
        self.zone = self.zone.intersection(SafeZone::square(self.centre, degrees));
    }

    #[inline]
    fn gaps(&self, rect: &Rect) -> [f64; 4] {
        let Point { lon, lat } = self.centre;
        [rect.west - lon, lon - rect.east, rect.south - lat, lat - rect.north]
    }

    #[inline]
    fn gap(&self, rect: &Rect) -> f64 {
        let [east, west, north, south] = self.gaps(rect);
        greater(greater(east, west), greater(north, south))
    }

    /// Moves the one side that costs least. `rect` must meet the zone and not hold the centre.
    #[inline]
    fn cut_off(&mut self, rect: &Rect) {
        let [east, west, north, south] = self.gaps(rect);
        let zone = &mut self.zone.0;
        let along_lon = if east > west { (&mut zone.east, rect.west) } else { (&mut zone.west, rect.east) };
        let along_lat =
            if north > south { (&mut zone.north, rect.south) } else { (&mut zone.south, rect.north) };
        let (side, limit) =
            select_unpredictable(greater(east, west) > greater(north, south), along_lon, along_lat);
        *side = limit;
    }
}
