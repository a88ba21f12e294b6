import { useState } from "preact/hooks";
import { AlertList } from "../alerts/alert-list";
import { useAlerts } from "../alerts/use-alerts";
import { FenceLayer } from "../fences/fence-layer";
import { useFences } from "../fences/use-fences";
import type { Status } from "../fleet/position";
import { useFleet } from "../fleet/use-fleet";
import { boundsOf } from "../map/geometry";
import { MapView } from "../map/map-view";
import { VehicleLayer } from "../map/vehicle-layer";
import { link } from "../router";
import { StatusLegend } from "./status-legend";
import { type Selection, VehicleCard } from "./vehicle-card";
import { VehicleFinder } from "./vehicle-finder";

const NEWEST_ALERTS = 30;

export function LivePage() {
  const [selection, setSelection] = useState<Selection | null>(null);
  return (
    <div class="workspace live">
      <VehicleFinder selected={selection?.key} onPick={(key) => setSelection({ key, approach: true })} />
      <FleetMap selection={selection} onSelect={setSelection} />
      <NewestAlerts />
    </div>
  );
}

function FleetMap({ selection, onSelect }: { selection: Selection | null; onSelect: (to: Selection | null) => void }) {
  const { positions, state, error } = useFleet();
  const fences = useFences();
  const [hidden, setHidden] = useState<Status[]>([]);
  const problem = error ?? fences.error;
  return (
    <MapView
      subject={state !== "loading" && positions.size ? positions : null}
      bounds={() => boundsOf(positions.values())}
    >
      <FenceLayer parts={fences.data?.features} />
      <VehicleLayer
        selected={selection?.key}
        hidden={hidden}
        onPick={(key) => onSelect(key === null ? null : { key, approach: false })}
      />
      <StatusLegend hidden={hidden} onChange={setHidden} />
      {problem ? (
        <p class="map-note floating" role="alert">
          {problem.message}
        </p>
      ) : (
        state === "partial" && <p class="map-note floating">The rest of this large fleet shows as it reports</p>
      )}
      {selection && <VehicleCard selection={selection} onClose={() => onSelect(null)} />}
    </MapView>
  );
}

function NewestAlerts() {
  const alerts = useAlerts({ limit: NEWEST_ALERTS });
  return (
    <aside class="panel" aria-label="Newest alerts">
      <header class="panel-header">
        <h2 class="grow">Newest alerts</h2>
        <a href={link("alerts")}>See all</a>
      </header>
      <div class="scroll">
        <AlertList alerts={{ ...alerts, data: alerts.data?.slice(0, NEWEST_ALERTS), more: undefined }} />
      </div>
    </aside>
  );
}
