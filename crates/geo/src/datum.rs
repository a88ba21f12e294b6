//! The Chinese map datums, which shift coordinates inside one region and nowhere else.

use coordtransform::{
    bd09_to_gcj02, gcj02_to_bd09, gcj02_to_wgs84_in_mainland, is_in_gcj02_region, wgs84_to_gcj02_in_mainland,
};
use ebbway_crds::{Datum, Region};

use crate::{Point, SafeZone, point::Rect};

/// What is in one of these boxes and not in the mainland belongs to that region. The first match counts.
const REGIONS: [(Region, Rect); 3] = [
    (Region::Macau, Rect { west: 113.50, south: 22.07, east: 113.64, north: 22.25 }),
    (Region::HongKong, Rect { west: 113.80, south: 22.05, east: 114.52, north: 22.60 }),
    (Region::Taiwan, Rect { west: 118.10, south: 21.70, east: 122.20, north: 26.40 }),
];

/// A datum, as one maker of maps applies it.
#[derive(Clone, Debug, Default)]
pub struct Map {
    datum: Datum,
    unshifted: Vec<Region>,
}

impl Map {
    pub fn new(datum: Datum, unshifted: &[Region]) -> Self {
        Self { datum, unshifted: unshifted.into() }
    }

    /// Whether the map shows this WGS-84 place at other coordinates.
    #[inline]
    pub fn shifts(&self, point: Point) -> bool {
        self.datum != Datum::Wgs84
            && (is_in_gcj02_region(point.lon, point.lat)
                || REGIONS
                    .iter()
                    .find(|(_, rect)| rect.meets(&Rect::of(&[point])))
                    .is_some_and(|(region, _)| !self.unshifted.contains(region)))
    }

    /// Where the map shows a WGS-84 place.
    #[inline]
    pub fn project(&self, point: Point) -> Point {
        if !self.shifts(point) {
            return point;
        }
        let (lon, lat) = wgs84_to_gcj02_in_mainland(point.lon, point.lat);
        let (lon, lat) = if self.datum == Datum::Bd09 { gcj02_to_bd09(lon, lat) } else { (lon, lat) };
        Point::new(lon, lat)
    }

    /// The WGS-84 place that the map shows at `point`.
    #[inline]
    pub fn unproject(&self, point: Point) -> Point {
        let (lon, lat) = match self.datum {
            Datum::Wgs84 => return point,
            Datum::Gcj02 => (point.lon, point.lat),
            Datum::Bd09 => bd09_to_gcj02(point.lon, point.lat),
        };
        let (lon, lat) = gcj02_to_wgs84_in_mainland(lon, lat);
        // Digits past a tenth of a millimetre are the iteration's noise.
        let place = Point::new((lon * 1e9).round() / 1e9, (lat * 1e9).round() / 1e9);
        if self.shifts(place) { place } else { point }
    }

    /// Takes a zone around `projected` back to around `point`, the place that it shows. The result
    /// holds for the places that the map [shifts](Self::shifts) as it does `point`.
    pub fn unproject_zone(&self, zone: SafeZone, projected: Point, point: Point) -> SafeZone {
        if projected == point {
            return zone;
        }
        let Rect { west, south, east, north } = zone.0;
        let room = (projected.lon - west)
            .min(east - projected.lon)
            .min(projected.lat - south)
            .min(north - projected.lat);
        // The shift changes by under 4% of the distance moved, but for a few millimetres along 105° E.
        SafeZone::square(point, room * 0.9 - 1e-7)
    }
}
