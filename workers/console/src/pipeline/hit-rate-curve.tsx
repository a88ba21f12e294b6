import { useMemo } from "preact/hooks";
import type uPlot from "uplot";
import type { Pipeline } from "../api/types";
import { formatDuration, formatPercent } from "../format";
import { palette } from "../palette";
import { Chart, type Line } from "../ui/chart";
import { logDurationAxis } from "../ui/chart-axes";
import { Empty } from "../ui/states";

const LINES: Line[] = [
  { label: "Hit rate", colour: palette.accent, filled: true, stepped: true, spanGaps: true },
  { label: "Target", colour: palette.standing, dashed: true },
];
const SHORTEST_WINDOW = 0.5;
const ALL_RATES: uPlot.Scale.Range = [0, 1];

function curveData({ curve, expirySeconds, targetHitRate }: Pipeline): uPlot.AlignedData {
  // Records of the same instant would stretch the log scale down to a millisecond.
  const shortest = Math.min(SHORTEST_WINDOW, expirySeconds || Infinity);
  const rates = new Map(curve.map(({ windowSeconds, hitRate }) => [Math.max(shortest, windowSeconds), hitRate]));
  // The chosen window may lie outside the curve.
  const windows = [...new Set([...rates.keys(), expirySeconds || shortest])].sort((a, b) => a - b);
  return [windows, windows.map((seconds) => rates.get(seconds) ?? null), windows.map(() => targetHitRate)];
}

export function HitRateCurve({ pipeline }: { pipeline: Pipeline }) {
  const { curve, expirySeconds } = pipeline;
  const data = useMemo(() => curveData(pipeline), [pipeline]);
  return (
    <section class="card">
      <header class="card-header">
        <h2 class="grow">Hit rate by expiry window</h2>
        <span class="muted">records whose key is still in memory</span>
      </header>
      {curve.length ? (
        <Chart
          label="Hit rate by expiry window"
          height={240}
          lines={LINES}
          data={data}
          xAxis={logDurationAxis}
          yRange={ALL_RATES}
          formatY={formatPercent}
          marker={expirySeconds ? { x: expirySeconds, label: `Chosen: ${formatDuration(expirySeconds)}` } : undefined}
        />
      ) : (
        <Empty icon="pulse" title="No curve yet">
          It needs keys that have reported more than once.
        </Empty>
      )}
    </section>
  );
}
