//! What the edges of some paths say of a point or a track.

use robust::{Coord, orient2d};

use crate::{
    Point,
    path::{Path, Visitor},
    point::{Plane, Rect, greater, lesser},
    tree::Tree,
    zone::Clearing,
};

#[derive(Debug)]
pub(crate) struct Edges(Tree<Path>);

struct Near<'a, Visit>(&'a Rect, Visit);

impl<Visit: FnMut(Point, Point)> Visitor for Near<'_, Visit> {
    #[inline]
    fn opens(&mut self, rect: &Rect) -> bool {
        rect.meets(self.0)
    }

    #[inline]
    fn edge(&mut self, from: Point, to: Point) {
        self.1(from, to);
    }
}

impl Visitor for Clearing {
    #[inline]
    fn opens(&mut self, rect: &Rect) -> bool {
        self.avoid_or_open(rect)
    }

    #[inline]
    fn edge(&mut self, from: Point, to: Point) {
        self.avoid_edge(from, to);
    }
}

/// Positive if `point` is left of the line, negative if right, and zero exactly if on it.
fn side(from: Point, to: Point, point: Point) -> f64 {
    let [from, to, point] = [from, to, point].map(|Point { lon, lat }| Coord { x: lon, y: lat });
    orient2d(from, to, point)
}

impl Edges {
    pub fn new(paths: &[Vec<Point>]) -> Self {
        Self(Tree::new(paths.iter().map(|points| (Rect::of(points), Path::new(points)))))
    }

    pub fn bounds(&self) -> Rect {
        self.0.bounds()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes() + self.0.items().map(Path::heap_bytes).sum::<usize>()
    }

    #[inline]
    fn each_near(&self, area: &Rect, visit: impl FnMut(Point, Point)) {
        let mut near = Near(area, visit);
        self.0.search(area, |path| path.walk(&mut near));
    }

    /// Whether `point` is on these closed paths, or inside them by the even-odd rule.
    pub fn enclose(&self, point: Point) -> bool {
        let (mut inside, mut on_border) = (false, false);
        self.each_near(&Rect { east: f64::MAX, ..Rect::of(&[point]) }, |from, to| {
            if lesser(from.lat, to.lat) <= point.lat && point.lat <= greater(from.lat, to.lat) {
                let side = side(from, to, point);
                on_border |=
                    side == 0.0 && from.lon.min(to.lon) <= point.lon && point.lon <= from.lon.max(to.lon);
                inside ^=
                    (from.lat > point.lat) != (to.lat > point.lat) && (side > 0.0) == (to.lat > from.lat);
            }
        });
        inside || on_border
    }

    /// The distance to the nearest edge, or `limit_m` if that is less.
    pub fn distance_m(&self, point: Point, limit_m: f64) -> f64 {
        let (plane, mut distance_m) = (Plane::at(point), limit_m);
        self.each_near(&Rect::of(&[point]).grown(limit_m), |from, to| {
            distance_m = distance_m.min(plane.nearest(from, to).1)
        });
        distance_m
    }

    /// How far along a track it first meets an edge, or else first passes within `reach_m` of a corner.
    pub fn meeting(&self, start: Point, end: Point, reach_m: f64) -> Option<f64> {
        let (mut crossing, mut passing) = (f64::INFINITY, f64::INFINITY);
        self.each_near(&Rect::of(&[start, end]).grown(reach_m), |from, to| {
            let (before, after) = (side(from, to, start), side(from, to, end));
            if before != after
                && before * after <= 0.0
                && side(start, end, from) * side(start, end, to) <= 0.0
            {
                crossing = crossing.min(before / (before - after));
            } else if reach_m > 0.0 {
                for (along, distance_m) in [from, to].map(|corner| Plane::at(corner).nearest(start, end)) {
                    passing = if distance_m <= reach_m { passing.min(along) } else { passing };
                }
            }
        });
        [crossing, passing].into_iter().find(|along| along.is_finite())
    }

    pub fn clear(&self, clearing: &mut Clearing) {
        self.0.walk(|rect, path| {
            let open = clearing.avoid_or_open(rect);
            if open && let Some(path) = path {
                path.walk(clearing);
            }
            open
        });
    }
}
