import { Map as LibreMap, ScaleControl, setWorkerUrl } from "maplibre-gl";
import { besidePage } from "../api/client";
import { SECOND } from "../format";

const STYLE_TIMEOUT = 6 * SECOND;

setWorkerUrl(besidePage("map-worker.js"));

/** Remembered, so that not every page waits for it. */
let styleHasFailed = false;

export function createMap(container: HTMLElement) {
  const map = new LibreMap({
    container,
    center: [0, 25],
    zoom: 1,
    maxZoom: 19,
    maxPitch: 0,
    dragRotate: false,
    touchPitch: false,
    attributionControl: { compact: true },
  });
  map.touchZoomRotate.disableRotation();
  map.keyboard.disableRotation();
  map.addControl(new ScaleControl(), "bottom-left");
  return map;
}

/** Falls back on an empty style. Resolves to whether there is a base map. */
export async function loadStyle(map: LibreMap, url: string | null) {
  if (url && !styleHasFailed) {
    if (await trySetStyle(map, url)) return true;
    styleHasFailed = true;
  }
  await map.setStyle({ version: 8, sources: {}, layers: [] }, { diff: false }).once("style.load");
  return false;
}

function trySetStyle(map: LibreMap, url: string) {
  return new Promise<boolean>((resolve) => {
    const timer = setTimeout(() => resolve(false), STYLE_TIMEOUT);
    map.on("remove", () => clearTimeout(timer));
    void map.once("error", () => resolve(false));
    void map.once("style.load", () => resolve(true));
    map.setStyle(url, {
      // Vehicles and labels are projected for a flat map with north at the top.
      transformStyle: (_, style) => ({ ...style, projection: { type: "mercator" }, terrain: undefined, bearing: 0 }),
    });
  });
}
