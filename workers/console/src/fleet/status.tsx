import { capitalise } from "../format";
import { type Located, statusOf } from "./position";

export const StatusDot = ({ position }: { position?: Located }) => (
  <i class={`dot ${position ? statusOf(position, Date.now()) : "unheard"}`} />
);

export const statusLabel = (position?: Located) =>
  position ? capitalise(statusOf(position, Date.now())) : "No fix yet";

export const StatusBadge = ({ position }: { position?: Located }) => (
  <span class="row">
    <StatusDot position={position} />
    {statusLabel(position)}
  </span>
);
