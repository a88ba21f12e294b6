import type { Map as LibreMap } from "maplibre-gl";
import { palette } from "../palette";
import { unwrap } from "./geometry";
import type { Sheet } from "./overlay";

const STEPS = [0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30];
const LEAST_SPACING = 110;

export function paintGraticule(map: LibreMap, { context, viewport, label }: Sheet) {
  const step = STEPS.find((degrees) => (degrees / 360) * viewport.worldSize >= LEAST_SPACING) ?? 60;
  const decimals = Math.max(0, Math.ceil(-Math.log10(step)));
  const name = (degrees: number, positive: string, negative: string) =>
    `${Math.abs(degrees).toFixed(decimals)}°${degrees < 0 ? negative : positive}`;
  const multiples = (from: number, to: number) =>
    Array.from({ length: Math.ceil((to - from) / step) }, (_, index) => (Math.ceil(from / step) + index) * step);
  const rule = (left: number, top: number, width: number, height: number) => {
    context.fillStyle = `${palette.muted}17`;
    context.fillRect(Math.round(left), Math.round(top), width, height);
  };

  const bounds = map.getBounds();
  for (const lon of multiples(bounds.getWest(), bounds.getEast())) {
    const [left] = viewport.project({ lat: 0, lon });
    rule(left, 0, 1, viewport.height);
    if (left > 150) label(name(unwrap(lon, 0), "E", "W"), left, viewport.height - 12, palette.faint);
  }
  for (const lat of multiples(bounds.getSouth(), bounds.getNorth())) {
    const [, top] = viewport.project({ lat, lon: 0 });
    rule(0, top, viewport.width, 1);
    if (top > 60 && top < viewport.height - 40) label(name(lat, "N", "S"), 22 + decimals * 4, top, palette.faint);
  }
}
