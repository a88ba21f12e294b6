//! The edges of some paths, indexed in runs of neighbours.

use std::ops::Range;

use robust::{Coord, orient2d};

use crate::{
    Point,
    point::{Plane, Rect, greater, lesser},
    tree::Tree,
    zone::Clearing,
};

const EDGES_PER_RUN: usize = 8;

#[derive(Debug)]
pub(crate) struct Edges {
    points: Vec<Point>,
    runs: Tree<Range<usize>>,
}

/// Positive if `point` is left of the line, negative if right, and zero exactly if on it.
fn side(from: Point, to: Point, point: Point) -> f64 {
    let [from, to, point] = [from, to, point].map(|Point { lon, lat }| Coord { x: lon, y: lat });
    orient2d(from, to, point)
}

impl Edges {
    pub fn new(paths: &[Vec<Point>]) -> Self {
        let points = paths.concat();
        let (mut runs, mut start) = (Vec::new(), 0);
        for path in paths {
            let end = start + path.len();
            let ranges = (start..end - 1)
                .step_by(EDGES_PER_RUN)
                .map(|first| first..end.min(first + EDGES_PER_RUN + 1));
            runs.extend(ranges.map(|run| (Rect::of(&points[run.clone()]), run)));
            start = end;
        }
        Self { points, runs: Tree::new(runs) }
    }

    pub fn bounds(&self) -> Rect {
        self.runs.bounds()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.points[..]) + self.runs.heap_bytes()
    }

    #[inline]
    fn each_near(&self, area: &Rect, mut visit: impl FnMut(Point, Point)) {
        self.runs
            .search(area, |run| self.points[run.clone()].windows(2).for_each(|edge| visit(edge[0], edge[1])));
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
        self.runs.walk(|rect, run| {
            let open = clearing.avoid_or_open(rect);
            if open && let Some(run) = run {
                self.points[run.clone()].windows(2).for_each(|edge| clearing.avoid_edge(edge[0], edge[1]));
            }
            open
        });
    }
}
