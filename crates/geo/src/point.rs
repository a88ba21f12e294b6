use serde::{Deserialize, Serialize};

const EQUATOR_RADIUS_M: f64 = 6_378_137.0;
const MEAN_RADIUS_M: f64 = 6_371_008.8;
const ECCENTRICITY_SQUARED: f64 = 0.006_694_379_990_14;
/// No degree of latitude is shorter than the first; no degree of either kind is longer than the second.
const SHORTEST_DEGREE_M: f64 = 110_570.0;
const LONGEST_DEGREE_M: f64 = 111_700.0;

/// A place, in degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub lon: f64,
    pub lat: f64,
}

impl Point {
    pub const fn new(lon: f64, lat: f64) -> Self {
        Self { lon, lat }
    }

    /// Within 0.02% of the geodesic up to 3,000 km, and within 0.5% up to 15,000 km.
    pub fn distance_m(self, other: Self) -> f64 {
        let (a, b) = (self.in_space(), other.in_space());
        let chord = ((a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2) + (a[2] - b[2]).powi(2)).sqrt();
        2.0 * MEAN_RADIUS_M * (chord / (2.0 * MEAN_RADIUS_M)).min(1.0).asin()
    }

    /// The same, several times faster for places that are within about 10 km.
    #[inline]
    pub fn hop_m(self, other: Self) -> f64 {
        let (east, north) = (other.lon - self.lon, other.lat - self.lat);
        if east.abs().max(north.abs()) > 0.1 {
            return self.far_m(other);
        }
        let square = (self.lat + north / 2.0).to_radians().powi(2);
        // The cosine's series, in pairs that need not wait for each other.
        let fourth = square * square;
        let cos = (1.0 - square / 2.0)
            + fourth * (1.0 / 24.0 - square * (1.0 / 720.0))
            + fourth * fourth * (1.0 / 40_320.0 - square * (1.0 / 3_628_800.0));
        let (lon_m, lat_m) = (cos * (111_693.4 - 373.9 * cos * cos), 111_693.0 - 1119.6 * cos * cos);
        ((east * lon_m).powi(2) + (north * lat_m).powi(2)).sqrt()
    }

    /// Inlined, its trigonometry would be hoisted out of a caller's loop, and done for every hop.
    #[cold]
    #[inline(never)]
    fn far_m(self, other: Self) -> f64 {
        self.distance_m(other)
    }

    /// Whether `other` is at most `metres` away. It needs no trigonometry when that is plain.
    #[inline]
    pub fn is_within(self, metres: f64, other: Self) -> bool {
        ((self.lon - other.lon).abs() + (self.lat - other.lat).abs()) * LONGEST_DEGREE_M <= metres
            || self.distance_m(other) <= metres
    }

    /// The place a short way east and north of this one.
    pub fn moved(self, east_m: f64, north_m: f64) -> Self {
        let plane = Plane::at(self);
        Self::new(self.lon + east_m / plane.lon_m, self.lat + north_m / plane.lat_m).wrapped()
    }

    /// The place `fraction` of the way to `other`, the short way round.
    pub fn towards(self, other: Self, fraction: f64) -> Self {
        let other = other.unwrapped_near(self.lon);
        Self::new(self.lon + (other.lon - self.lon) * fraction, self.lat + (other.lat - self.lat) * fraction)
            .wrapped()
    }

    /// The same place, with a longitude from -180 to 180.
    pub fn wrapped(self) -> Self {
        self.unwrapped_near(0.0)
    }

    /// The same place, with a longitude at most 180° from `lon`.
    pub(crate) fn unwrapped_near(self, lon: f64) -> Self {
        let apart = lon - self.lon;
        if apart.abs() <= 180.0 { self } else { self.shifted((apart / 360.0).round() * 360.0) }
    }

    pub(crate) fn shifted(self, degrees_east: f64) -> Self {
        Self::new(self.lon + degrees_east, self.lat)
    }

    fn in_space(self) -> [f64; 3] {
        let ((sin_lat, cos_lat), (sin_lon, cos_lon)) =
            (self.lat.to_radians().sin_cos(), self.lon.to_radians().sin_cos());
        let radius = EQUATOR_RADIUS_M / (1.0 - ECCENTRICITY_SQUARED * sin_lat * sin_lat).sqrt();
        [
            radius * cos_lat * cos_lon,
            radius * cos_lat * sin_lon,
            radius * (1.0 - ECCENTRICITY_SQUARED) * sin_lat,
        ]
    }
}

/// A flat map in metres, true near its origin.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    origin: Point,
    pub lon_m: f64,
    pub lat_m: f64,
}

impl Plane {
    pub fn at(origin: Point) -> Self {
        let (sin, cos) = origin.lat.to_radians().sin_cos();
        let w = 1.0 - ECCENTRICITY_SQUARED * sin * sin;
        let degree = (EQUATOR_RADIUS_M / w.sqrt()).to_radians();
        Self { origin, lon_m: degree * cos, lat_m: degree * (1.0 - ECCENTRICITY_SQUARED) / w }
    }

    /// A map in degrees, for where only the shape of the nearby space matters.
    pub fn in_degrees(origin: Point) -> Self {
        Self { origin, lon_m: 1.0, lat_m: 1.0 }
    }

    /// How far along the edge its point nearest to the origin is, and the distance to that point.
    #[inline]
    pub fn nearest(&self, from: Point, to: Point) -> (f64, f64) {
        let (x, y) = ((from.lon - self.origin.lon) * self.lon_m, (from.lat - self.origin.lat) * self.lat_m);
        let (dx, dy) = ((to.lon - from.lon) * self.lon_m, (to.lat - from.lat) * self.lat_m);
        let length_squared = dx * dx + dy * dy;
        let along =
            if length_squared > 0.0 { (-(x * dx + y * dy) / length_squared).clamp(0.0, 1.0) } else { 0.0 };
        (along, ((x + along * dx).powi(2) + (y + along * dy).powi(2)).sqrt())
    }
}

/// A box in degrees. Its longitudes may pass ±180.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rect {
    pub west: f64,
    pub south: f64,
    pub east: f64,
    pub north: f64,
}

impl Rect {
    #[inline]
    pub fn spanning(a: Point, b: Point) -> Self {
        Self {
            west: lesser(a.lon, b.lon),
            south: lesser(a.lat, b.lat),
            east: greater(a.lon, b.lon),
            north: greater(a.lat, b.lat),
        }
    }

    pub const EMPTY: Self = Self { west: f64::MAX, south: f64::MAX, east: f64::MIN, north: f64::MIN };

    #[inline]
    pub fn of(points: &[Point]) -> Self {
        points.iter().fold(Self::EMPTY, |rect, point| Self {
            west: rect.west.min(point.lon),
            south: rect.south.min(point.lat),
            east: rect.east.max(point.lon),
            north: rect.north.max(point.lat),
        })
    }

    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        (self.west <= other.east)
            & (other.west <= self.east)
            & (self.south <= other.north)
            & (other.south <= self.north)
    }

    /// A box that holds everything within `metres` of this one.
    pub fn grown(&self, metres: f64) -> Self {
        if metres == 0.0 {
            return *self;
        }
        let lat = metres / SHORTEST_DEGREE_M;
        let poleward = (self.south.abs().max(self.north.abs()) + lat).min(90.0);
        let lon = (lat / poleward.to_radians().cos()).min(180.0);
        Self {
            west: self.west - lon,
            south: self.south - lat,
            east: self.east + lon,
            north: self.north + lat,
        }
    }

    pub fn shifted(&self, degrees_east: f64) -> Self {
        Self { west: self.west + degrees_east, east: self.east + degrees_east, ..*self }
    }
}

/// The degrees that can be moved along both axes at once without covering `metres`.
pub(crate) fn degrees_within(metres: f64) -> f64 {
    metres / (LONGEST_DEGREE_M * 1.5)
}

/// Coordinates are never NaN, so these two can be single instructions, as `min` and `max` cannot.
#[inline]
pub(crate) fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline]
pub(crate) fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
