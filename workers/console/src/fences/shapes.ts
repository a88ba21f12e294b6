import type { Position } from "geojson";
import type { FencePart } from "../api/types";
import { formatDistance, plural } from "../format";
import { boundsOf, circleRing, toPlace } from "../map/geometry";
import type { IconName } from "../ui/icon";

/** The part's geometry, with a circle as a polygon. */
export function outline({ geometry, properties }: FencePart) {
  if (geometry.type !== "Point") return geometry;
  return { type: "Polygon" as const, coordinates: [circleRing(toPlace(geometry.coordinates), properties.radius ?? 0)] };
}

export function corners(part: FencePart): Position[] {
  const shape = outline(part);
  if (shape.type === "LineString") return shape.coordinates;
  return shape.type === "Polygon" ? shape.coordinates.flat() : shape.coordinates.flat(2);
}

export const boundsOfParts = (parts: FencePart[]) => boundsOf(parts.flatMap(corners).map(toPlace));

export function describeShape(part: FencePart): { icon: IconName; text: string } {
  const { radius = 0, width = 0 } = part.properties;
  switch (part.geometry.type) {
    case "Point":
      return { icon: "circle", text: `Circle, radius ${formatDistance(radius)}` };
    case "LineString":
      return { icon: "route", text: `Route, ${formatDistance(width)} wide` };
    default:
      return { icon: "polygon", text: `Polygon, ${plural(new Set(corners(part).map(String)).size, "corner")}` };
  }
}
