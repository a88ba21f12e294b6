//! Shapes as plain coordinates: checked, and unwrapped across the date line.

use serde::{Deserialize, Serialize};

use crate::{Point, packed, point::Rect};

const MAX_RADIUS_M: f64 = 5_000_000.0;
const MAX_WIDTH_M: f64 = 200_000.0;
/// Web maps give longitudes past ±180 when they have been panned across the date line. An unwrapped outline may lie
/// further out still, and is written as it is.
const MAX_LON: f64 = 720.0;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OutlineError {
    #[error("[{0}, {1}] is not a longitude and a latitude, in that order and in degrees")]
    Position(f64, f64),
    #[error("a ring has {0} corners, needs at least 3")]
    Ring(usize),
    #[error("a route has {0} points, needs at least 2")]
    Route(usize),
    #[error("{0} is {1}, must be above 0 and at most {2} metres")]
    Size(&'static str, f64, f64),
    #[error("the outline goes round the earth more than once")]
    Winding,
    #[error("a hole in a polygon that spans the world crosses the date line: split it there")]
    HoleOnTheSeam,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline(pub(crate) Kind);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Polygon {
        #[serde(with = "packed::paths")]
        rings: Vec<Vec<Point>>,
    },
    Circle {
        centre: Point,
        radius_m: f64,
    },
    Route {
        #[serde(with = "packed::path")]
        path: Vec<Point>,
        width_m: f64,
    },
}

impl Outline {
    /// The first ring is the shell. Rings need not be closed.
    pub fn polygon(mut rings: Vec<Vec<Point>>) -> Result<Self, OutlineError> {
        let mut middle = 0.0;
        if rings.is_empty() {
            return Err(OutlineError::Ring(0));
        }
        for (index, ring) in rings.iter_mut().enumerate() {
            ring.dedup();
            if ring.first() != ring.last() {
                ring.push(ring[0]);
            }
            let own_middle = unwrap(ring, middle)?;
            // A corner may have been given from both sides of the date line.
            ring.dedup();
            if ring.len() < 4 {
                return Err(OutlineError::Ring(ring.len().saturating_sub(1).max(ring.len().min(1))));
            }
            if index == 0 {
                middle = own_middle;
            }
            close_over_the_pole(ring);
        }
        let (shell, all) = (Rect::of(&rings[0]), Rect::of(&rings.concat()));
        if shell.east - shell.west >= 360.0 && (all.west < shell.west || all.east > shell.east) {
            return Err(OutlineError::HoleOnTheSeam);
        }
        Ok(Self(Kind::Polygon { rings }))
    }

    pub fn circle(centre: Point, radius_m: f64) -> Result<Self, OutlineError> {
        check_position(centre)?;
        check_size("radius", radius_m, MAX_RADIUS_M)?;
        Ok(Self(Kind::Circle { centre: centre.wrapped(), radius_m }))
    }

    pub fn route(mut path: Vec<Point>, width_m: f64) -> Result<Self, OutlineError> {
        if path.len() < 2 {
            return Err(OutlineError::Route(path.len()));
        }
        check_size("width", width_m, MAX_WIDTH_M)?;
        unwrap(&mut path, 0.0)?;
        Ok(Self(Kind::Route { path, width_m }))
    }

    /// For a change of datum, which moves no point far.
    pub fn move_points(&mut self, moved: impl Fn(Point) -> Point) {
        let paths = match &mut self.0 {
            Kind::Polygon { rings } => rings.as_mut_slice(),
            Kind::Route { path, .. } => std::slice::from_mut(path),
            Kind::Circle { centre, .. } => return *centre = moved(*centre),
        };
        paths.iter_mut().flatten().for_each(|point| *point = moved(*point));
    }
}

fn check_position(Point { lon, lat }: Point) -> Result<(), OutlineError> {
    if lon.abs() <= MAX_LON && lat.abs() <= 90.0 { Ok(()) } else { Err(OutlineError::Position(lon, lat)) }
}

fn check_size(name: &'static str, metres: f64, most: f64) -> Result<(), OutlineError> {
    if metres > 0.0 && metres <= most { Ok(()) } else { Err(OutlineError::Size(name, metres, most)) }
}

/// Makes longitudes continuous along the path, with its middle near `lon`, and returns that middle.
fn unwrap(path: &mut [Point], lon: f64) -> Result<f64, OutlineError> {
    path.iter().try_for_each(|&point| check_position(point))?;
    let lons: Vec<f64> = path.iter().map(|point| point.lon).collect();
    let mut shift = 0.0;
    for index in 1..path.len() {
        let step = lons[index] - lons[index - 1];
        // A side from -180 to 180 that is reached along the date line spans the world, as in a band
        // or a polar cap. Any other only restates its corner from the far side.
        let spans_the_world = step.abs() == 360.0
            && (index >= 2 && lons[index - 2] == lons[index - 1]
                || lons.get(index + 1) == Some(&lons[index]));
        if step.abs() > 180.0 && !spans_the_world {
            shift -= (step / 360.0).round() * 360.0;
        }
        path[index].lon += shift;
    }
    let Rect { west, east, .. } = Rect::of(path);
    let middle = (west + east) / 2.0;
    // A path that is half a turn off stays, so that unwrapping it again moves nothing.
    let shift = ((lon - middle) / 360.0).round_ties_even() * 360.0;
    path.iter_mut().for_each(|point| point.lon += shift);
    if east - west < 700.0 { Ok(middle + shift) } else { Err(OutlineError::Winding) }
}

/// A ring that ends a full turn from its start goes round a pole, and encloses the nearer one.
fn close_over_the_pole(ring: &mut Vec<Point>) {
    let (first, last) = (ring[0], ring[ring.len() - 1]);
    if first != last {
        let pole = 90f64.copysign(ring.iter().map(|point| point.lat).sum());
        ring.extend([Point::new(last.lon, pole), Point::new(first.lon, pole), first]);
    }
}
