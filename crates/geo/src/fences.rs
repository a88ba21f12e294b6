use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{Point, SafeZone, Shape, point::Rect, tree::Tree, zone::Clearing};

/// What a shape stands for. Shapes of the same name are parts of one fence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fence {
    pub name: CompactString,
    pub speed_limit_kmh: Option<f64>,
}

/// Fences, indexed. A query reports a fence once for each of its parts that matches.
#[derive(Debug)]
pub struct FenceSet {
    parts: Tree<(Fence, Arc<Shape>)>,
    bounds: Rect,
    lowest_limit_kmh: f64,
}

impl FromIterator<(Fence, Arc<Shape>)> for FenceSet {
    fn from_iter<Parts: IntoIterator<Item = (Fence, Arc<Shape>)>>(parts: Parts) -> Self {
        let parts = Tree::new(parts.into_iter().map(|part| (part.1.bounds(), part)));
        let lowest_limit_kmh =
            parts.items().filter_map(|(fence, _)| fence.speed_limit_kmh).fold(f64::INFINITY, f64::min);
        Self { bounds: parts.bounds(), lowest_limit_kmh, parts }
    }
}

impl FenceSet {
    pub fn fences(&self) -> impl Iterator<Item = &Fence> {
        self.parts.items().map(|(fence, _)| fence)
    }

    pub fn routes(&self) -> impl Iterator<Item = &Fence> {
        self.parts.items().filter(|(_, shape)| shape.is_route()).map(|(fence, _)| fence)
    }

    /// Infinite if no fence has a limit.
    pub fn lowest_limit_kmh(&self) -> f64 {
        self.lowest_limit_kmh
    }

    /// Calls `found` with the fences that hold `point`.
    pub fn containing<'a>(&'a self, point: Point, mut found: impl FnMut(&'a Fence)) {
        self.each_near(Rect::of(&[point]), |fence, shape, shift| {
            if shape.reaches(point.shifted(shift), 0.0) {
                found(fence);
            }
        });
    }

    /// Whether `point` is inside the named fence, or at most `margin_m` outside it.
    pub fn reaches(&self, name: &str, point: Point, margin_m: f64) -> bool {
        let mut reaches = false;
        self.each_near(Rect::of(&[point]).grown(margin_m), |fence, shape, shift| {
            reaches = reaches || fence.name == name && shape.reaches(point.shifted(shift), margin_m);
        });
        reaches
    }

    /// Calls `found` with the fences whose borders a straight track meets, and how far along it does.
    pub fn met<'a>(&'a self, start: Point, end: Point, mut found: impl FnMut(&'a Fence, f64)) {
        let end = end.unwrapped_near(start.lon);
        self.each_near(Rect::of(&[start, end]), |fence, shape, shift| {
            if let Some(along) = shape.meeting(start.shifted(shift), end.shifted(shift)) {
                found(fence, along);
            }
        });
    }

    pub fn safe_zone(&self, point: Point) -> SafeZone {
        let mut clearing = Clearing::around(point);
        for shift in self.turns(clearing.zone.0) {
            clearing.shift(shift);
            self.parts.walk(|rect, part| {
                let open = clearing.avoid_or_open(rect);
                if open && let Some((_, shape)) = part {
                    shape.clear(&mut clearing);
                }
                open
            });
            clearing.shift(-shift);
        }
        clearing.finish()
    }

    /// Shapes that cross the date line reach past ±180, so an area may meet them a turn away.
    fn turns(&self, area: Rect) -> impl Iterator<Item = f64> + use<> {
        let bounds = self.bounds;
        [0.0, -360.0, 360.0].into_iter().filter(move |&shift| bounds.meets(&area.shifted(shift)))
    }

    fn each_near<'a>(&'a self, area: Rect, mut visit: impl FnMut(&'a Fence, &'a Shape, f64)) {
        for shift in self.turns(area) {
            self.parts.search(&area.shifted(shift), |(fence, shape)| visit(fence, shape, shift));
        }
    }
}
