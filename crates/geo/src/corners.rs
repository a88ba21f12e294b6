//! The points of a path in memory. Nearly all are short decimals, and as whole numbers those take half the room.

use std::ops::Range;

use crate::{Point, packed::Grid};

#[derive(Debug)]
pub(crate) enum Corners {
    OnGrid { grid: Grid, origin: [i64; 2], offsets: Box<[[i32; 2]]> },
    Exact(Box<[Point]>),
}

impl Corners {
    pub fn new(path: &[Point]) -> Self {
        let on_grid = Grid::fitting(path).and_then(|(grid, nodes)| {
            let (origin, mut offsets) = (*nodes.first()?, Vec::with_capacity(nodes.len()));
            for [east, north] in nodes {
                offsets.push([(east - origin[0]).try_into().ok()?, (north - origin[1]).try_into().ok()?]);
            }
            Some(Self::OnGrid { grid, origin, offsets: offsets.into() })
        });
        on_grid.unwrap_or_else(|| Self::Exact(path.into()))
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::OnGrid { offsets, .. } => size_of_val(&offsets[..]),
            Self::Exact(points) => size_of_val(&points[..]),
        }
    }

    /// `edges` may reach past the last one.
    #[inline]
    pub fn each_edge(&self, edges: Range<usize>, mut visit: impl FnMut(Point, Point)) {
        let join = |from, to| {
            visit(from, to);
            to
        };
        match self {
            Self::OnGrid { grid, origin, offsets } => (offsets[edges.start..].iter().take(edges.len() + 1))
                .map(|&[east, north]| grid.point([origin[0] + i64::from(east), origin[1] + i64::from(north)]))
                .reduce(join),
            Self::Exact(points) => points[edges.start..].iter().take(edges.len() + 1).copied().reduce(join),
        };
    }
}
