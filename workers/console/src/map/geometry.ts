import type { Position } from "geojson";
import type { Place } from "../api/types";

const EARTH_RADIUS = 6_371_008.8;
const RADIANS = Math.PI / 180;
const MERCATOR_LIMIT = 85.05;
const CIRCLE_CORNERS = 72;

export type Bounds = [west: number, south: number, east: number, north: number];

export const toPosition = ({ lat, lon }: Place): [number, number] => [lon, lat];

export const toPlace = ([lon = 0, lat = 0]: Position): Place => ({ lat, lon });

const onMap = (lat: number) => Math.max(-MERCATOR_LIMIT, Math.min(MERCATOR_LIMIT, lat));

/** Web Mercator, in which the world runs from 0 to 1. */
export const mercatorX = (lon: number) => lon / 360 + 0.5;

export const mercatorY = (lat: number) => 0.5 - Math.atanh(Math.sin(onMap(lat) * RADIANS)) / (2 * Math.PI);

/** The same meridian as `lon`, within half a turn of `near`. */
export const unwrap = (lon: number, near: number) => lon - 360 * Math.round((lon - near) / 360);

export function distance(from: Place, to: Place) {
  const haversine = (degrees: number) => Math.sin((degrees * RADIANS) / 2) ** 2;
  const narrowing = Math.cos(from.lat * RADIANS) * Math.cos(to.lat * RADIANS);
  return (
    2 * EARTH_RADIUS * Math.asin(Math.sqrt(haversine(to.lat - from.lat) + narrowing * haversine(to.lon - from.lon)))
  );
}

/** In radians, clockwise from north, as it looks on the map. */
export const heading = (from: Place, to: Place) =>
  Math.atan2((unwrap(to.lon, from.lon) - from.lon) * Math.cos(to.lat * RADIANS), to.lat - from.lat);

export function circleRing(centre: Place, radius: number): Position[] {
  const [lat, arc] = [centre.lat * RADIANS, radius / EARTH_RADIUS];
  return Array.from({ length: CIRCLE_CORNERS + 1 }, (_, corner) => {
    const bearing = ((corner % CIRCLE_CORNERS) / CIRCLE_CORNERS) * 2 * Math.PI;
    const sine = Math.sin(lat) * Math.cos(arc) + Math.cos(lat) * Math.sin(arc) * Math.cos(bearing);
    const east = Math.atan2(Math.sin(bearing) * Math.sin(arc) * Math.cos(lat), Math.cos(arc) - Math.sin(lat) * sine);
    return [centre.lon + east / RADIANS, Math.asin(sine) / RADIANS];
  });
}

export const metresPerPixelAtZoomZero = (lat: number) => (2 * Math.PI * EARTH_RADIUS * Math.cos(lat * RADIANS)) / 512;

export function boundsOf(places: Iterable<Place>): Bounds | null {
  let bounds: Bounds | null = null;
  for (const place of places) {
    const lat = onMap(place.lat);
    const lon: number = unwrap(place.lon, bounds ? (bounds[0] + bounds[2]) / 2 : place.lon);
    bounds ??= [lon, lat, lon, lat];
    bounds = [Math.min(bounds[0], lon), Math.min(bounds[1], lat), Math.max(bounds[2], lon), Math.max(bounds[3], lat)];
  }
  return bounds;
}

export const centreOf = ([west, south, east, north]: Bounds): Place => ({
  lat: (south + north) / 2,
  lon: (west + east) / 2,
});
