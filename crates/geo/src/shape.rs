use crate::{
    Outline, Point,
    edges::Edges,
    outline::Kind,
    point::{Plane, Rect, degrees_within},
    zone::Clearing,
};

/// An outline with its index. It takes points whose longitudes are unwrapped as its own are.
#[derive(Debug)]
pub struct Shape(Indexed);

#[derive(Debug)]
enum Indexed {
    Polygon(Edges),
    Circle { centre: Point, radius_m: f64 },
    Route { edges: Edges, reach_m: f64 },
}

/// How far from a route's border its safe zone is looked for.
const ROUTE_SEARCH_M: f64 = 1000.0;

impl Shape {
    pub fn is_route(&self) -> bool {
        matches!(self.0, Indexed::Route { .. })
    }

    pub fn new(outline: &Outline) -> Self {
        Self(match &outline.0 {
            Kind::Polygon { rings } => Indexed::Polygon(Edges::new(rings)),
            &Kind::Circle { centre, radius_m } => Indexed::Circle { centre, radius_m },
            Kind::Route { path, width_m } => {
                Indexed::Route { edges: Edges::new(std::slice::from_ref(path)), reach_m: width_m / 2.0 }
            }
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.0 {
                Indexed::Polygon(edges) | Indexed::Route { edges, .. } => edges.heap_bytes(),
                Indexed::Circle { .. } => 0,
            }
    }

    pub(crate) fn bounds(&self) -> Rect {
        match &self.0 {
            Indexed::Polygon(edges) => edges.bounds(),
            Indexed::Circle { centre, radius_m } => Rect::of(&[*centre]).grown(*radius_m),
            Indexed::Route { edges, reach_m } => edges.bounds().grown(*reach_m),
        }
    }

    /// Whether `point` is inside, or at most `margin_m` outside.
    pub(crate) fn reaches(&self, point: Point, margin_m: f64) -> bool {
        let near = |edges: &Edges, metres: f64| edges.distance_m(point, metres + 1.0) <= metres;
        match &self.0 {
            Indexed::Polygon(edges) => margin_m > 0.0 && near(edges, margin_m) || edges.enclose(point),
            Indexed::Circle { centre, radius_m } => point.is_within(radius_m + margin_m, *centre),
            Indexed::Route { edges, reach_m } => near(edges, reach_m + margin_m),
        }
    }

    /// How far along a track that starts and ends outside it meets this shape.
    pub(crate) fn meeting(&self, start: Point, end: Point) -> Option<f64> {
        match &self.0 {
            Indexed::Polygon(edges) => edges.meeting(start, end, 0.0),
            Indexed::Circle { centre, .. } => {
                let (along, _) = Plane::at(*centre).nearest(start, end);
                self.reaches(start.towards(end, along), 0.0).then_some(along)
            }
            Indexed::Route { edges, reach_m } => edges.meeting(start, end, *reach_m),
        }
    }

    pub(crate) fn clear(&self, clearing: &mut Clearing) {
        let point = clearing.centre;
        let to_border_m = match &self.0 {
            Indexed::Polygon(edges) => return edges.clear(clearing),
            Indexed::Circle { centre, radius_m } => (point.distance_m(*centre) - radius_m).abs(),
            Indexed::Route { edges, reach_m } => {
                // Each point measures on its own flat map, and those of two points differ in scale.
                let scale_change =
                    degrees_within(ROUTE_SEARCH_M).to_radians() * point.lat.abs().to_radians().tan();
                let distance_m = edges.distance_m(point, reach_m + ROUTE_SEARCH_M);
                (distance_m - reach_m).abs().min(ROUTE_SEARCH_M) - 2.0 * scale_change * (distance_m + reach_m)
            }
        };
        clearing.keep_within(degrees_within(to_border_m));
    }
}
