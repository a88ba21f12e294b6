import type { Map as LibreMap } from "maplibre-gl";
import { CANVAS_FONT, palette } from "../palette";
import { Viewport } from "./viewport";

const LABEL_HEIGHT = 15;
const LONGEST_LABEL = 32;

export interface Sheet {
  context: CanvasRenderingContext2D;
  viewport: Viewport;
  /** Writes centred text, unless it would cover an earlier label. */
  label: (text: string, left: number, top: number, colour: string) => void;
}

type Painter = (sheet: Sheet) => void;

/** A canvas above the map. It carries all text, for which MapLibre would want a glyph server. */
export class Overlay {
  readonly #canvas = document.createElement("canvas");
  readonly #painters = new Set<Painter>();
  readonly #map: LibreMap;

  constructor(map: LibreMap) {
    this.#map = map;
    this.#canvas.className = "map-overlay";
    map.getCanvasContainer().append(this.#canvas);
    map.on("render", () => this.paint());
  }

  /** Returns the function that takes the painter off again. */
  add(painter: Painter) {
    this.#painters.add(painter);
    this.#map.triggerRepaint();
    return () => {
      this.#painters.delete(painter);
      this.#map.triggerRepaint();
    };
  }

  paint() {
    const viewport = new Viewport(this.#map);
    const context = this.#blankContext(viewport);
    const taken: { left: number; top: number; width: number }[] = [];
    const label: Sheet["label"] = (fullText, left, top, colour) => {
      if (!fullText || !viewport.shows(left, top)) return;
      const text = fullText.length > LONGEST_LABEL ? `${fullText.slice(0, LONGEST_LABEL)}…` : fullText;
      const width = context.measureText(text).width + 8;
      const covers = (other: (typeof taken)[number]) =>
        Math.abs(other.top - top) < LABEL_HEIGHT && Math.abs(other.left - left) < (other.width + width) / 2;
      if (taken.some(covers)) return;
      taken.push({ left, top, width });
      context.beginPath();
      context.roundRect(left - width / 2, top - LABEL_HEIGHT / 2 - 1, width, LABEL_HEIGHT, 3);
      context.fillStyle = `${palette.ground}d9`;
      context.fill();
      context.fillStyle = colour;
      context.fillText(text, left, top);
    };
    for (const painter of this.#painters) painter({ context, viewport, label });
  }

  #blankContext({ width, height }: Viewport) {
    const canvas = this.#canvas;
    const [across, down] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    const context = canvas.getContext("2d")!;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    return Object.assign(context, {
      font: CANVAS_FONT,
      textAlign: "center",
      textBaseline: "middle",
    });
  }
}
