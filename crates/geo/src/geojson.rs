//! Fences from GeoJSON, one feature at a time, so that a file may be larger than memory.

use std::{fmt, io};

use compact_str::CompactString;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value, json};

use crate::{Fence, Outline, OutlineError, Point, outline::Kind};

#[derive(Debug, PartialEq, serde::Serialize, Deserialize)]
pub struct Feature {
    pub fence: Fence,
    pub parts: Vec<Outline>,
    /// The keys that it applies to; `None` for all.
    pub vehicles: Option<Vec<CompactString>>,
}

impl Feature {
    /// A GeoJSON feature for each part, which [`read`] takes back.
    pub fn to_json(&self) -> impl Iterator<Item = Value> {
        let line = |path: &Vec<Point>| Vec::from_iter(path.iter().map(|point| [point.lon, point.lat]));
        self.parts.iter().map(move |part| {
            let (kind, coordinates, mut properties) = match &part.0 {
                Kind::Polygon { rings } => ("Polygon", json!(Vec::from_iter(rings.iter().map(line))), json!({})),
                Kind::Circle { centre, radius_m } => ("Point", json!([centre.lon, centre.lat]), json!({"radius": radius_m})),
                Kind::Route { path, width_m } => ("LineString", json!(line(path)), json!({"width": width_m})),
            };
            properties["name"] = json!(self.fence.name);
            self.fence.speed_limit_kmh.inspect(|limit| properties["speedLimit"] = json!(limit));
            self.vehicles.as_ref().inspect(|vehicles| properties["vehicles"] = json!(vehicles));
            json!({"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": coordinates}})
        })
    }
}

#[derive(Debug, thiserror::Error)]
enum FeatureError {
    #[error(transparent)]
    Outline(#[from] OutlineError),
    #[error("a {0} needs the property `{1}`, in metres")]
    NoSize(String, &'static str),
    #[error("`{0}` is {1}, which is not a plain number of 0 or more")]
    Number(&'static str, Value),
    #[error("`vehicles` is {0}, which is not a list of keys")]
    Vehicles(Value),
    #[error("the coordinates are not nested as those of a {0} are")]
    Nesting(String),
    #[error("type {0:?} is not a GeoJSON geometry")]
    Type(String),
}

/// Reads a collection, a feature, a bare geometry or a series of these. Those without a name take `stem`.
///
/// Reading stops with an error if `found` returns false.
pub fn read(
    json: impl io::Read,
    stem: &str,
    mut found: impl FnMut(Feature) -> bool,
) -> Result<(), serde_json::Error> {
    let mut deserializer = serde_json::Deserializer::from_reader(json);
    loop {
        Reader { stem, found: &mut found }.deserialize(&mut deserializer)?;
        if deserializer.end().is_ok() {
            return Ok(());
        }
    }
}

struct Reader<'a> {
    stem: &'a str,
    found: &'a mut dyn FnMut(Feature) -> bool,
}

impl Reader<'_> {
    fn reborrow(&mut self) -> Reader<'_> {
        Reader { stem: self.stem, found: self.found }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a GeoJSON object")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut features: A) -> Result<(), A::Error> {
        while features.next_element_seed(self.reborrow())?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let (mut bare, mut geometry, mut is_collection) = (Geometry::default(), None, false);
        let (mut properties, mut id) = (Properties::default(), None);
        while let Some(member) = members.next_key::<CompactString>()? {
            match member.as_str() {
                "features" => is_collection = members.next_value_seed(self.reborrow()).map(|()| true)?,
                "geometry" => geometry = members.next_value()?,
                "properties" => properties.0 = members.next_value::<Option<_>>()?.unwrap_or_default(),
                "id" => id = text(&members.next_value()?),
                "type" => bare.kind = members.next_value()?,
                "coordinates" => bare.coordinates = members.next_value()?,
                "geometries" => bare.geometries = members.next_value()?,
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        if is_collection || geometry.is_none() && bare.kind == "Feature" {
            return Ok(());
        }
        let name = properties.get("name").and_then(text).or(id).unwrap_or_else(|| self.stem.into());
        let feature = feature(name.clone(), geometry.unwrap_or(bare), &properties)
            .map_err(|error| de::Error::custom(format_args!("fence {name:?}: {error}")))?;
        if feature.parts.is_empty() || (self.found)(feature) {
            Ok(())
        } else {
            Err(de::Error::custom("stopped"))
        }
    }
}

fn feature(
    name: CompactString,
    geometry: Geometry,
    properties: &Properties,
) -> Result<Feature, FeatureError> {
    let mut parts = Vec::new();
    geometry.add_parts(properties, &mut parts)?;
    let fence = Fence { name, speed_limit_kmh: properties.number("speedLimit")? };
    Ok(Feature { fence, parts, vehicles: properties.vehicles()? })
}

fn text(value: &Value) -> Option<CompactString> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(text.trim().into()),
        Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string().into()),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    }
}

#[derive(Default)]
struct Properties(Map<String, Value>);

impl Properties {
    /// Map tools give every feature every property, and leave the unused ones null or empty.
    fn get(&self, name: &str) -> Option<&Value> {
        let alike =
            self.0.iter().filter(|(key, _)| key.trim().replace(['_', ' '], "").eq_ignore_ascii_case(name));
        self.0
            .get(name)
            .into_iter()
            .chain(alike.map(|(_, value)| value))
            .find(|value| !value.is_null() && *value != "")
    }

    fn number(&self, name: &'static str) -> Result<Option<f64>, FeatureError> {
        let number = |value: &Value| {
            text(value)?.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
        };
        self.get(name)
            .map(|value| number(value).ok_or_else(|| FeatureError::Number(name, value.clone())))
            .transpose()
    }

    fn vehicles(&self) -> Result<Option<Vec<CompactString>>, FeatureError> {
        let keys = |value: &Value| match value {
            Value::Array(keys) => keys.iter().map(text).collect(),
            // Tools that have no list type keep a list as text, GDAL as `(2:a,b)`.
            Value::String(list) => {
                let counted = list.strip_prefix('(').and_then(|list| list.strip_suffix(')')?.split_once(':'));
                let list = counted.map_or(list.as_str(), |(_, keys)| keys);
                let keys = list.split([',', ';']).map(|key| key.trim_matches([' ', '[', ']', '"', '\'']));
                Some(keys.filter(|key| !key.is_empty()).map(Into::into).collect())
            }
            single => text(single).map(|key| vec![key]),
        };
        self.get("vehicles")
            .map(|value| keys(value).ok_or_else(|| FeatureError::Vehicles(value.clone())))
            .transpose()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a GeoJSON geometry")]
struct Geometry {
    #[serde(rename = "type")]
    kind: String,
    coordinates: Option<Coordinates>,
    geometries: Vec<Geometry>,
}

impl Geometry {
    fn add_parts(self, properties: &Properties, parts: &mut Vec<Outline>) -> Result<(), FeatureError> {
        let Self { kind, coordinates, geometries } = self;
        let lower = kind.to_ascii_lowercase();
        if lower == "geometrycollection" {
            return geometries.into_iter().try_for_each(|geometry| geometry.add_parts(properties, parts));
        }
        let single = lower.trim_start_matches("multi");
        if !["point", "linestring", "polygon"].contains(&single) {
            return Err(FeatureError::Type(kind));
        }
        let nesting = || FeatureError::Nesting(kind.clone());
        let size = |name| properties.number(name)?.ok_or_else(|| FeatureError::NoSize(kind.clone(), name));
        let coordinates = coordinates.ok_or_else(nesting)?;
        let members =
            if single == lower { vec![coordinates] } else { coordinates.each(Some).ok_or_else(nesting)? };
        for member in members {
            parts.push(match single {
                "point" => Outline::circle(member.position().ok_or_else(nesting)?, size("radius")?),
                "linestring" => Outline::route(member.path().ok_or_else(nesting)?, size("width")?),
                _ => Outline::polygon(member.each(Coordinates::path).ok_or_else(nesting)?),
            }?);
        }
        Ok(())
    }
}

/// Nested lists of numbers. Their depth is not known until the geometry's type is, which may come later.
enum Coordinates {
    Number(f64),
    Position(Point),
    List(Vec<Coordinates>),
}

impl Coordinates {
    fn position(self) -> Option<Point> {
        if let Self::Position(point) = self { Some(point) } else { None }
    }

    fn each<T>(self, convert: impl Fn(Self) -> Option<T>) -> Option<Vec<T>> {
        if let Self::List(items) = self { items.into_iter().map(convert).collect() } else { None }
    }

    fn path(self) -> Option<Vec<Point>> {
        self.each(Self::position)
    }
}

impl<'de> Deserialize<'de> for Coordinates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CoordinatesVisitor)
    }
}

struct CoordinatesVisitor;

impl<'de> Visitor<'de> for CoordinatesVisitor {
    type Value = Coordinates;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("coordinates")
    }

    fn visit_f64<E>(self, number: f64) -> Result<Coordinates, E> {
        Ok(Coordinates::Number(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Coordinates, E> {
        Ok(Coordinates::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Coordinates, E> {
        Ok(Coordinates::Number(number as f64))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Coordinates, A::Error> {
        let first = items.next_element()?;
        if let Some(Coordinates::Number(lon)) = first {
            let lat = items.next_element()?.ok_or_else(|| de::Error::custom("a position has no latitude"))?;
            while items.next_element::<IgnoredAny>()?.is_some() {}
            return Ok(Coordinates::Position(Point::new(lon, lat)));
        }
        let mut list = Vec::from_iter(first);
        while !list.is_empty()
            && let Some(item) = items.next_element()?
        {
            list.push(item);
        }
        Ok(Coordinates::List(list))
    }
}
