import { useLayoutEffect, useMemo } from "preact/hooks";
import type { FencePart, Place } from "../api/types";
import { boundsOf, centreOf, metresPerPixelAtZoomZero, toPlace } from "../map/geometry";
import { useMap } from "../map/map-view";
import { type LayerStyle, useGeoJson } from "../map/use-geojson";
import { palette } from "../palette";
import { corners, outline } from "./shapes";

const MOST_LABELS = 60;
const SMALLEST_LABELLED = 22;
const NO_PARTS: FencePart[] = [];

const STYLES: LayerStyle[] = [
  {
    type: "fill",
    filter: ["!=", ["geometry-type"], "LineString"],
    paint: { "fill-color": palette.fence, "fill-opacity": 0.07 },
  },
  {
    type: "line",
    filter: ["==", ["geometry-type"], "LineString"],
    layout: { "line-cap": "round", "line-join": "round" },
    paint: {
      "line-color": palette.fence,
      "line-opacity": 0.16,
      "line-width": [
        "interpolate",
        ["exponential", 2],
        ["zoom"],
        0,
        ["get", "pixels"],
        20,
        ["*", ["get", "pixels"], 2 ** 20],
      ],
    },
  },
  { type: "line", paint: { "line-color": palette.fence, "line-opacity": 0.7, "line-width": 1.2 } },
];

export function FenceLayer({ parts = NO_PARTS }: { parts?: FencePart[] }) {
  const { overlay } = useMap();
  const shapes = useMemo(() => parts.flatMap(toShape), [parts]);
  useGeoJson(STYLES, shapes);
  useLayoutEffect(
    () =>
      overlay.add(({ viewport, label }) => {
        let labels = 0;
        for (const { name, anchor, span } of shapes.map((shape) => shape.properties)) {
          if (span * viewport.worldSize < SMALLEST_LABELLED) continue;
          const [left, top] = viewport.project(anchor);
          if (viewport.shows(left, top) && labels++ < MOST_LABELS) label(name, left, top - 10, palette.fence);
        }
      }),
    [overlay, shapes],
  );
  return null;
}

/** The middle of the northern edge, where a name covers least. */
function topOf(places: Place[]) {
  const north = places.reduce((most, { lat }) => Math.max(most, lat), -90);
  return centreOf(boundsOf(places.filter(({ lat }) => lat === north))!);
}

function toShape(part: FencePart) {
  const places = corners(part).map(toPlace);
  const bounds = boundsOf(places);
  if (!bounds) return [];
  const [west, south, east, north] = bounds;
  const geometry = outline(part);
  const anchor = geometry.type === "LineString" ? places[places.length >> 1]! : topOf(places);
  const { name, width = 0 } = part.properties;
  const pixels = width / metresPerPixelAtZoomZero(anchor.lat);
  const span = Math.max(east - west, north - south) / 360;
  return [{ type: "Feature" as const, geometry, properties: { name, anchor, span, pixels } }];
}
