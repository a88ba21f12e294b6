import { useLayoutEffect } from "preact/hooks";
import { fleet } from "../fleet/fleet";
import { LatestFix } from "../fleet/latest-fix";
import { toPosition } from "../map/geometry";
import { useMap } from "../map/map-view";
import { link } from "../router";
import { IconButton } from "../ui/icon";

const STREET_ZOOM = 13;

export interface Selection {
  key: string;
  /** Whether the map is to go to the vehicle. */
  approach: boolean;
}

export function VehicleCard({ selection, onClose }: { selection: Selection; onClose: () => void }) {
  const { map } = useMap();
  useLayoutEffect(() => {
    const position = fleet.positions.get(selection.key);
    if (!position || !selection.approach) return;
    map.flyTo({ center: toPosition(position), zoom: Math.max(map.getZoom(), STREET_ZOOM), duration: 900 });
  }, [map, selection]);
  return (
    <section class="vehicle-card floating stack" aria-label="Selected vehicle">
      <header class="row">
        <h2 class="grow clip">{fleet.nameOf(selection.key)}</h2>
        <IconButton icon="close" label="Close" onClick={onClose} />
      </header>
      <LatestFix vehicleKey={selection.key} />
      <a class="button primary" href={link("vehicles", selection.key)}>
        Track and history
      </a>
    </section>
  );
}
