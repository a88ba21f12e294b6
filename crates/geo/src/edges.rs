//! The edges of some paths, indexed in runs of neighbours. Only stretches of runs are in a tree, as that takes memory and time to build.

use std::ops::Range;

use robust::{Coord, orient2d};

use crate::{
    Point,
    point::{Plane, Rect, greater, lesser},
    tree::Tree,
    zone::Clearing,
};

const EDGES_PER_RUN: usize = 8;
const EDGES_PER_STRETCH: usize = 8 * EDGES_PER_RUN;

#[derive(Debug)]
pub(crate) struct Edges {
    points: Vec<Point>,
    run_bounds: Vec<Rect>,
    stretches: Tree<Stretch>,
}

#[derive(Debug)]
struct Stretch {
    points: Range<usize>,
    first_run: usize,
}

/// Cuts a path's points into pieces of up to `edges` edges, which share their ends.
fn pieces(Range { start, end }: Range<usize>, edges: usize) -> impl Iterator<Item = Range<usize>> {
    (start..end - 1).step_by(edges).map(move |first| first..end.min(first + edges + 1))
}

/// Positive if `point` is left of the line, negative if right, and zero exactly if on it.
fn side(from: Point, to: Point, point: Point) -> f64 {
    let [from, to, point] = [from, to, point].map(|Point { lon, lat }| Coord { x: lon, y: lat });
    orient2d(from, to, point)
}

impl Edges {
    pub fn new(paths: &[Vec<Point>]) -> Self {
        let points = paths.concat();
        let runs = paths.iter().map(|path| (path.len() - 1).div_ceil(EDGES_PER_RUN)).sum();
        let (mut run_bounds, mut stretches, mut start) = (Vec::with_capacity(runs), Vec::new(), 0);
        for path in paths {
            for range in pieces(start..start + path.len(), EDGES_PER_STRETCH) {
                let stretch = Stretch { points: range.clone(), first_run: run_bounds.len() };
                stretches.push((Rect::of(&points[range.clone()]), stretch));
                run_bounds.extend(pieces(range, EDGES_PER_RUN).map(|run| Rect::of(&points[run])));
            }
            start += path.len();
        }
        Self { points, run_bounds, stretches: Tree::new(stretches) }
    }

    pub fn bounds(&self) -> Rect {
        self.stretches.bounds()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.points[..]) + size_of_val(&self.run_bounds[..]) + self.stretches.heap_bytes()
    }

    #[inline]
    fn runs(&self, stretch: &Stretch) -> impl Iterator<Item = (&[Point], &Rect)> {
        let runs = pieces(stretch.points.clone(), EDGES_PER_RUN).map(|run| &self.points[run]);
        runs.zip(&self.run_bounds[stretch.first_run..])
    }

    #[inline]
    fn each_near(&self, area: &Rect, mut visit: impl FnMut(Point, Point)) {
        self.stretches.search(area, |stretch| {
            for (run, _) in self.runs(stretch).filter(|(_, bounds)| bounds.meets(area)) {
                run.windows(2).for_each(|edge| visit(edge[0], edge[1]));
            }
        });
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
        self.stretches.walk(|rect, stretch| {
            let open = clearing.avoid_or_open(rect);
            if open && let Some(stretch) = stretch {
                for (run, bounds) in self.runs(stretch) {
                    if clearing.avoid_or_open(bounds) {
                        run.windows(2).for_each(|edge| clearing.avoid_edge(edge[0], edge[1]));
                    }
                }
            }
            open
        });
    }
}
