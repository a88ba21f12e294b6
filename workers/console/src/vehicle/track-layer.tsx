import type { Feature, Geometry, Position } from "geojson";
import { Marker } from "maplibre-gl";
import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Stop } from "../api/types";
import { formatDuration } from "../format";
import { toPosition, unwrap } from "../map/geometry";
import { useMap } from "../map/map-view";
import { type LayerStyle, useGeoJson } from "../map/use-geojson";
import { Viewport } from "../map/viewport";
import { palette } from "../palette";
import type { Replay } from "./replay";

const ROUNDED = { "line-cap": "round", "line-join": "round" } as const;

const STYLES: LayerStyle[] = [
  { type: "line", layout: ROUNDED, paint: { "line-color": palette.ground, "line-width": 5 } },
  { type: "line", layout: ROUNDED, paint: { "line-color": palette.track, "line-width": 2.5 } },
  {
    type: "circle",
    filter: ["==", ["geometry-type"], "Point"],
    paint: {
      "circle-radius": 4,
      "circle-color": palette.ground,
      "circle-stroke-color": palette.standing,
      "circle-stroke-width": 2,
    },
  },
];

const feature = (geometry: Geometry): Feature => ({ type: "Feature", geometry, properties: {} });

/** One line for each stretch between silences. */
function stretches(replay: Replay) {
  const lines: Position[][] = [[]];
  let lon = replay.fixes[0]!.lon;
  replay.fixes.forEach((fix, index) => {
    lon = unwrap(fix.lon, lon);
    lines.at(-1)!.push([lon, fix.lat]);
    if (replay.silenceFollows(index)) lines.push([]);
  });
  return lines.filter((line) => line.length > 1).map((coordinates) => feature({ type: "LineString", coordinates }));
}

export function TrackLayer({ replay, stops }: { replay?: Replay; stops?: Stop[] }) {
  const { map, overlay } = useMap();
  const features = useMemo(
    () => [
      ...(replay ? stretches(replay) : []),
      ...(stops ?? []).map((stop) => feature({ type: "Point", coordinates: toPosition(stop) })),
    ],
    [replay, stops],
  );
  useGeoJson(STYLES, features);

  useLayoutEffect(
    () =>
      overlay.add(({ viewport, label }) => {
        for (const stop of stops ?? []) {
          const [left, top] = viewport.project(stop);
          label(formatDuration(stop.duration), left, top - 16, palette.standing);
        }
      }),
    [overlay, stops],
  );

  // An element, so that playing does not redraw the map.
  useLayoutEffect(() => {
    if (!replay) return;
    const element = Object.assign(document.createElement("div"), { className: "replay-marker" });
    const marker = new Marker({ element, subpixelPositioning: true });
    const place = () => {
      const position = replay.position();
      marker.setLngLat(toPosition(position));
      if (position.heading !== null) marker.setRotation((position.heading * 180) / Math.PI);
      return position;
    };
    place();
    marker.addTo(map);
    const unsubscribe = replay.changes.subscribe(() => {
      const position = place();
      const viewport = new Viewport(map);
      if (!viewport.shows(...viewport.project(position)) && !map.isMoving()) map.panTo(toPosition(position));
    });
    return () => {
      unsubscribe();
      marker.remove();
    };
  }, [map, replay]);
  return null;
}
