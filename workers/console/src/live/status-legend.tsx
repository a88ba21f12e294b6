import { fleet } from "../fleet/fleet";
import { type Status, STATUSES, statusOf } from "../fleet/position";
import { formatCount } from "../format";

export function StatusLegend({ hidden, onChange }: { hidden: Status[]; onChange: (hidden: Status[]) => void }) {
  const counts = { moving: 0, standing: 0, silent: 0 };
  const now = Date.now();
  for (const position of fleet.positions.values()) counts[statusOf(position, now)]++;
  return (
    <div class="legend floating" role="group" aria-label="Vehicles on show">
      {STATUSES.map((status) => {
        const isShown = !hidden.includes(status);
        const toggle = () => onChange(isShown ? [...hidden, status] : hidden.filter((other) => other !== status));
        return (
          <button key={status} aria-pressed={isShown} onClick={toggle}>
            <i class={`dot ${status}`} />
            <strong>{formatCount(counts[status])}</strong> <span class="muted">{status}</span>
          </button>
        );
      })}
    </div>
  );
}
