import type { Map as LibreMap } from "maplibre-gl";
import type { Place } from "../api/types";
import { mercatorX, mercatorY } from "./geometry";

/** The map never turns or tilts, so projecting takes one multiplication, in double precision. */
export class Viewport {
  readonly width: number;
  readonly height: number;
  readonly worldSize: number;
  readonly #centreX: number;
  readonly #centreY: number;

  constructor(map: LibreMap) {
    const { style } = map.getCanvas();
    const centre = map.getCenter();
    this.width = parseFloat(style.width);
    this.height = parseFloat(style.height);
    this.worldSize = 512 * 2 ** map.getZoom();
    this.#centreX = mercatorX(centre.lng);
    this.#centreY = mercatorY(centre.lat);
  }

  left(x: number) {
    const offset = x - this.#centreX;
    return (offset - Math.round(offset)) * this.worldSize + this.width / 2;
  }

  top(y: number) {
    return (y - this.#centreY) * this.worldSize + this.height / 2;
  }

  project({ lat, lon }: Place): [left: number, top: number] {
    return [this.left(mercatorX(lon)), this.top(mercatorY(lat))];
  }

  shows(left: number, top: number) {
    const margin = 12;
    return left > -margin && top > -margin && left < this.width + margin && top < this.height + margin;
  }
}
