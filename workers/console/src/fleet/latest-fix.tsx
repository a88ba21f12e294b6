import type { ComponentChildren } from "preact";
import { formatAge, formatPlace, formatSpeed, formatTime } from "../format";
import { StatusBadge } from "./status";
import { useFleet } from "./use-fleet";

export function LatestFix({ vehicleKey, children }: { vehicleKey: string; children?: ComponentChildren }) {
  const position = useFleet().positions.get(vehicleKey);
  return (
    <dl class="facts">
      <dt>Status</dt>
      <dd class="row">
        <StatusBadge position={position} />
        {position?.speed != null && <span class="muted">{formatSpeed(position.speed)}</span>}
      </dd>
      {position && (
        <>
          <dt>Latest fix</dt>
          <dd title={formatTime(position.time)}>{formatAge(position.time)}</dd>
          <dt>Position</dt>
          <dd>{formatPlace(position)}</dd>
        </>
      )}
      {children}
    </dl>
  );
}
