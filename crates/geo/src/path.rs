//! One path, with boxes around runs of its edges, and around runs of those. Neighbours on a path are neighbours on the map, so
//! nothing needs sorting: the index is small, and quick to build each time a vehicle brings its fence back into memory.

use std::ops::Range;

use crate::{Point, corners::Corners, point::Rect};

const EDGES_PER_RUN: usize = 8;
const BOXES_PER_BOX: usize = 4;

/// A box that is rounded outwards, by up to 3 m.
#[derive(Clone, Copy, Debug)]
struct Rough([f32; 4]);

impl Rough {
    fn around(Rect { west, south, east, north }: Rect) -> Self {
        let (down, up) = (|side| (side as f32).next_down(), |side| (side as f32).next_up());
        Self([down(west), down(south), up(east), up(north)])
    }

    fn union(self, Self(other): Self) -> Self {
        Self(std::array::from_fn(|side| [f32::min, f32::max][side / 2](self.0[side], other[side])))
    }

    #[inline]
    fn rect(self) -> Rect {
        let [west, south, east, north] = self.0.map(f64::from);
        Rect { west, south, east, north }
    }
}

#[derive(Debug)]
pub(crate) struct Path {
    corners: Corners,
    /// The boxes of the runs, and then each level above them.
    levels: Vec<Box<[Rough]>>,
}

/// A search of a path.
pub(crate) trait Visitor {
    /// Whether the edges in a box need a closer look.
    fn opens(&mut self, rect: &Rect) -> bool;

    fn edge(&mut self, from: Point, to: Point);
}

impl Path {
    pub fn new(points: &[Point]) -> Self {
        let runs = (0..points.len().saturating_sub(1)).step_by(EDGES_PER_RUN).map(|first| {
            Rough::around(Rect::of(&points[first..points.len().min(first + EDGES_PER_RUN + 1)]))
        });
        let above = |level: &[Rough]| {
            let groups =
                level.chunks(BOXES_PER_BOX).map(|boxes| boxes.iter().copied().fold(boxes[0], Rough::union));
            (level.len() > BOXES_PER_BOX).then(|| groups.collect::<Box<[_]>>())
        };
        let levels = std::iter::successors(Some(runs.collect::<Box<[_]>>()), |level| above(level)).collect();
        Self { corners: Corners::new(points), levels }
    }

    pub fn heap_bytes(&self) -> usize {
        let boxes = self.levels.iter().map(|level| size_of_val(level) + size_of_val(&level[..]));
        self.corners.heap_bytes() + boxes.sum::<usize>()
    }

    #[inline]
    pub fn walk(&self, visitor: &mut impl Visitor) {
        self.walk_group(self.levels.len() - 1, 0, visitor);
    }

    fn walk_group(&self, level: usize, group: usize, visitor: &mut impl Visitor) {
        for index in members(group, BOXES_PER_BOX) {
            let Some(rough) = self.levels[level].get(index) else { return };
            if visitor.opens(&rough.rect()) {
                match level.checked_sub(1) {
                    Some(below) => self.walk_group(below, index, visitor),
                    None => self
                        .corners
                        .each_edge(members(index, EDGES_PER_RUN), |from, to| visitor.edge(from, to)),
                }
            }
        }
    }
}

#[inline]
fn members(group: usize, size: usize) -> Range<usize> {
    group * size..(group + 1) * size
}
