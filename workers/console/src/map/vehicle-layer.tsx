import type { MapMouseEvent } from "maplibre-gl";
import { useLayoutEffect } from "preact/hooks";
import { fleet } from "../fleet/fleet";
import type { Located, Status } from "../fleet/position";
import { useLatest } from "../hooks/use-latest";
import { palette } from "../palette";
import { useMap } from "./map-view";
import type { Sheet } from "./overlay";
import { VehicleSprites } from "./vehicle-sprites";

const MOST_LABELS = 80;
const PICKING_RADIUS = 14;

interface Props {
  /** Leaves out all other vehicles. */
  only?: string | null;
  selected?: string | null;
  hidden?: Status[];
  onPick?: (key: string | null) => void;
}

export function VehicleLayer(props: Props) {
  const { map, overlay } = useMap();
  const latest = useLatest(props);

  useLayoutEffect(() => {
    const positionOf = (key?: string | null) => (key == null ? undefined : fleet.positions.get(key));
    const sprites = new VehicleSprites(
      () => (latest.current.only ? [positionOf(latest.current.only) ?? []].flat() : fleet.positions.values()),
      (status) => !latest.current.hidden?.includes(status),
    );
    const under = ({ point }: MapMouseEvent) => sprites.nearest(point.x, point.y, PICKING_RADIUS);
    let hovered: Located | undefined;

    map.addLayer(sprites);
    const stopPainting = overlay.add((sheet) => {
      for (const vehicle of [positionOf(latest.current.selected), hovered]) if (vehicle) highlight(sheet, vehicle);
      if (sprites.visible.length > MOST_LABELS) return;
      for (const vehicle of sprites.visible) name(sheet, vehicle, palette.muted);
    });
    const stopFollowing = fleet.changes.subscribe(() => map.triggerRepaint());
    const listeners = [
      map.on("click", (event) => latest.current.onPick?.(under(event)?.key ?? null)),
      map.on("mousemove", (event) => {
        if (!latest.current.onPick || map.isMoving()) return;
        hovered = under(event);
        map.getCanvas().style.cursor = hovered ? "pointer" : "";
        overlay.paint();
      }),
      // MapLibre brings back its own layers after a lost context, but no custom one.
      map.on("webglcontextrestored", () => void map.once("style.load", () => map.addLayer(sprites))),
    ];
    return () => {
      for (const listener of listeners) listener.unsubscribe();
      stopFollowing();
      stopPainting();
      map.removeLayer(sprites.id);
    };
  }, [map, overlay, latest]);

  useLayoutEffect(() => map.triggerRepaint(), [map, props.only, props.selected, props.hidden]);
  return null;
}

function name({ viewport, label }: Sheet, vehicle: Located, colour: string) {
  const [left, top] = viewport.project(vehicle);
  label(fleet.nameOf(vehicle.key), left, top + 24, colour);
}

function highlight(sheet: Sheet, vehicle: Located) {
  const { context, viewport } = sheet;
  context.beginPath();
  context.arc(...viewport.project(vehicle), 13, 0, 2 * Math.PI);
  context.lineWidth = 3.5;
  context.strokeStyle = palette.ground;
  context.stroke();
  context.lineWidth = 1.5;
  context.strokeStyle = palette.text;
  context.stroke();
  name(sheet, vehicle, palette.text);
}
