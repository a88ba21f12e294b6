import type uPlot from "uplot";
import { DAY, formatClock, formatDate, formatDuration, formatTime, MINUTE, SECOND } from "../format";

export interface XAxis {
  scale: uPlot.Scale;
  ticks: uPlot.Axis;
  format: (x: number) => string;
}

/** uPlot would spread a lone point over years. */
function extent({ data: [xs] }: uPlot, around: (lone: number) => uPlot.Range.MinMax): uPlot.Range.MinMax {
  const [first = 1, last = 1] = [xs[0], xs[xs.length - 1]];
  return first < last ? [first, last] : around(first);
}

function timeLabel(time: number, step: number) {
  const clock = formatClock(time);
  if (step >= DAY || clock === "00:00:00") return formatDate(time);
  return step >= MINUTE ? clock.slice(0, 5) : clock;
}

/** In seconds since 1970. */
export const timeAxis: XAxis = {
  scale: { time: true, range: (plot) => extent(plot, (lone) => [lone - 5, lone + 5]) },
  ticks: {
    space: 80,
    values: (_, ticks, _axis, _space, step) => ticks.map((tick) => timeLabel(tick * SECOND, step * SECOND)),
  },
  format: (seconds) => formatTime(seconds * SECOND),
};

const ROUND_DURATIONS = [0.01, 0.1, 1, 3, 10, 30, 60, 180, 600, 1800, 3600, 10_800, 86_400, 604_800];

/** In seconds. */
export const logDurationAxis: XAxis = {
  scale: { time: false, distr: 3, range: (plot) => extent(plot, (lone) => [lone / 2, lone * 2]) },
  ticks: {
    splits: (_, _axis, min, max) => ROUND_DURATIONS.filter((tick) => tick >= min && tick <= max),
    filter: (_, ticks) => ticks,
    values: (_, ticks) => ticks.map(formatDuration),
  },
  format: formatDuration,
};

export const fromZero: uPlot.Scale.Range = (_, _min, max) => [0, Math.max(1, max * 1.1)];
