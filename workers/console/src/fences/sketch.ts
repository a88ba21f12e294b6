import type { LineString, Polygon, Position } from "geojson";
import type { Map as LibreMap } from "maplibre-gl";
import {
  TerraDraw,
  TerraDrawCircleMode,
  TerraDrawPolygonMode,
  TerraDrawLineStringMode,
  TerraDrawSelectMode,
} from "terra-draw";
import { TerraDrawMapLibreGLAdapter } from "terra-draw-maplibre-gl-adapter";
import type { FencePart } from "../api/types";
import { boundsOf, centreOf, distance, toPlace, unwrap } from "../map/geometry";
import { palette } from "../palette";
import { outline } from "./shapes";

export type Tool = "polygon" | "circle";

const DECIMALS = 7;

/** terra-draw refuses coordinates that are more precise than its own, or past the date line. */
const tidy = ([lon = 0, lat = 0]: Position) =>
  [unwrap(lon, 0), lat].map((degrees) => Number(degrees.toFixed(DECIMALS)));

export const circlePart = (centre: Position, radius: number): FencePart => ({
  type: "Feature",
  geometry: { type: "Point", coordinates: tidy(centre) },
  properties: { name: "", radius: Math.max(1, Math.round(radius)) },
});

function createDraw(map: LibreMap) {
  const { accent, ground, text } = palette;
  const area = { fillColor: accent, fillOpacity: 0.06, outlineColor: accent, outlineWidth: 2 };
  const reshapable = {
    feature: { draggable: true, coordinates: { draggable: true, midpoints: { draggable: true }, deletable: true } },
  };
  return new TerraDraw({
    adapter: new TerraDrawMapLibreGLAdapter({ map, coordinatePrecision: DECIMALS }),
    modes: [
      new TerraDrawPolygonMode({
        pointerDistance: 14,
        styles: { ...area, closingPointColor: text, closingPointOutlineColor: ground },
      }),
      new TerraDrawCircleMode({ projection: "globe", drawInteraction: "click-move-or-drag", styles: area }),
      new TerraDrawLineStringMode(),
      new TerraDrawSelectMode({
        pointerDistance: 14,
        allowManualDeselection: false,
        keyEvents: { deselect: null, delete: null, rotate: null, scale: null },
        flags: { polygon: reshapable, linestring: reshapable, circle: { feature: { draggable: true } } },
        styles: {
          selectedPolygonColor: accent,
          selectedPolygonFillOpacity: area.fillOpacity,
          selectedPolygonOutlineColor: accent,
          selectedPolygonOutlineWidth: area.outlineWidth,
          selectedLineStringColor: accent,
          selectionPointColor: text,
          selectionPointOutlineColor: ground,
          midPointColor: accent,
          midPointOutlineColor: ground,
        },
      }),
    ],
  });
}

/** Draws or reshapes one part of a fence with the pointer. */
export class Sketch {
  readonly #draw: TerraDraw;
  #edited?: FencePart;

  constructor(map: LibreMap, onFinish: (part: FencePart) => void) {
    this.#draw = createDraw(map);
    this.#draw.start();
    this.#draw.on("finish", (id) => {
      const { geometry, properties } = this.#draw.getSnapshotFeature(id)!;
      const part = this.#toPart(geometry as Polygon | LineString, properties.mode === "circle");
      this.#edited &&= part;
      onFinish(part);
    });
  }

  begin(tool: Tool) {
    this.clear();
    this.#draw.setMode(tool);
  }

  /** Returns false for what terra-draw cannot edit, such as a polygon with holes. */
  edit(part: FencePart) {
    // Loading its own result would cut off the drag that has just added a corner.
    if (part === this.#edited) return true;
    this.clear();
    const shape = outline(part);
    if (shape.type === "MultiPolygon") return false;
    const geometry =
      shape.type === "Polygon"
        ? { ...shape, coordinates: shape.coordinates.map((ring) => ring.map(tidy)) }
        : { ...shape, coordinates: shape.coordinates.map(tidy) };
    const mode = part.geometry.type === "Point" ? "circle" : shape.type.toLowerCase();
    const id = this.#draw.getFeatureId();
    const [outcome] = this.#draw.addFeatures([{ type: "Feature", id, geometry, properties: { mode } }]);
    if (!outcome?.valid) return false;
    this.#edited = part;
    this.#draw.setMode("select");
    this.#draw.selectFeature(id);
    return true;
  }

  clear() {
    this.#edited = undefined;
    this.#draw.setMode("static");
    this.#draw.clear();
  }

  stop() {
    this.#draw.stop();
  }

  #toPart(geometry: Polygon | LineString, isCircle: boolean): FencePart {
    const properties = this.#edited?.properties ?? { name: "" };
    if (!isCircle) return { type: "Feature", geometry, properties };
    const ring = (geometry as Polygon).coordinates[0]!.map(toPlace);
    const centre = centreOf(boundsOf(ring)!);
    const circle = circlePart([centre.lon, centre.lat], distance(centre, ring[0]!));
    return { ...circle, properties: { ...circle.properties, ...properties } };
  }
}
