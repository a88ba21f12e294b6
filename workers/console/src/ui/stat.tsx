import type { ComponentChildren } from "preact";

export const Stat = ({ label, value, children }: { label: string; value: string; children?: ComponentChildren }) => (
  <div class="stat" role="group" aria-label={label}>
    <span class="muted">{label}</span>
    <strong>{value}</strong>
    {children && <small class="muted">{children}</small>}
  </div>
);
