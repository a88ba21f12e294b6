import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { formatNumber } from "../format";
import { useLatest } from "../hooks/use-latest";
import { CANVAS_FONT, palette } from "../palette";
import { timeAxis, type XAxis } from "./chart-axes";

export interface Line {
  label: string;
  colour: string;
  filled?: boolean;
  dashed?: boolean;
  /** Each value holds until the next. */
  stepped?: boolean;
  /** Joins the points on both sides of a null. */
  spanGaps?: boolean;
}

interface Props {
  label: string;
  height: number;
  lines: Line[];
  data: uPlot.AlignedData;
  xAxis?: XAxis;
  yRange?: uPlot.Scale.Range;
  formatY?: (value: number) => string;
  marker?: { x: number; label?: string };
  onPick?: (x: number) => void;
}

/** uPlot draws only the plot. Labels come from users, so the tooltip is rendered here, as text. */
export function Chart(props: Props) {
  const { label, height, lines, data, xAxis = timeAxis, yRange, formatY = formatNumber, marker } = props;
  const holder = useRef<HTMLDivElement>(null);
  const instance = useRef<uPlot>(null);
  const latest = useLatest(props);
  const [drawn, setDrawn] = useState<{ plot: uPlot }>();
  const [hovered, setHovered] = useState<number | null>(null);
  const look = JSON.stringify(lines);

  useLayoutEffect(() => {
    const element = holder.current!;
    const axis = { stroke: palette.muted, font: CANVAS_FONT, ticks: { show: false }, gap: 4 };
    const grid = { stroke: palette.line, width: 1 };
    const plot = new uPlot(
      {
        width: element.clientWidth,
        height,
        padding: [10, 20, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false, y: false } },
        scales: { x: xAxis.scale, y: { range: yRange } },
        axes: [
          { ...axis, grid, size: 24, ...xAxis.ticks },
          { ...axis, grid, size: 64, space: 28, values: (_, ticks) => ticks.map(formatY) },
        ],
        series: [{}, ...latest.current.lines.map(toSeries)],
        hooks: { draw: [(plot) => setDrawn({ plot })], setCursor: [({ cursor }) => setHovered(cursor.idx ?? null)] },
      },
      latest.current.data,
      element,
    );
    const pick = ({ buttons, clientX }: PointerEvent) => {
      if (buttons === 1) latest.current.onPick?.(plot.posToVal(clientX - plot.over.getBoundingClientRect().left, "x"));
    };
    plot.over.addEventListener("pointerdown", pick);
    plot.over.addEventListener("pointermove", pick);
    const resizing = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height }));
    resizing.observe(element);
    instance.current = plot;
    return () => {
      resizing.disconnect();
      plot.destroy();
    };
  }, [height, look, xAxis, yRange, formatY, latest]);

  useLayoutEffect(() => instance.current?.setData(data), [data]);

  const offset = (x: number) => (drawn ? drawn.plot.valToPos(x, "x", true) / uPlot.pxRatio : 0);
  const side = (x: number) => (offset(x) > (drawn?.plot.width ?? 0) * 0.6 ? "leftwards" : "");
  const hoveredX = hovered === null ? undefined : data[0][hovered];
  return (
    <div class="chart" role="img" aria-label={label} style={{ height: `${height}px` }}>
      <div ref={holder} />
      {drawn && marker && (
        <div class={`chart-marker ${side(marker.x)}`} style={{ translate: `${offset(marker.x)}px` }}>
          {marker.label && <span>{marker.label}</span>}
        </div>
      )}
      {hoveredX !== undefined && (
        <div class={`chart-tip ${side(hoveredX)}`} style={{ left: `${offset(hoveredX)}px` }}>
          <span class="muted">{xAxis.format(hoveredX)}</span>
          {lines.map((line, index) => {
            const value = data[index + 1]?.[hovered!];
            return value == null ? null : (
              <div key={index} class="row">
                <i class="dot" style={{ color: line.colour }} />
                <span class="grow clip">{line.label}</span>
                <strong>{formatY(value)}</strong>
              </div>
            );
          })}
        </div>
      )}
    </div>
  );
}

const toSeries = ({ colour, filled, dashed, stepped, spanGaps }: Line): uPlot.Series => ({
  stroke: colour,
  width: 1.5,
  fill: filled ? `${colour}1f` : undefined,
  dash: dashed ? [4, 4] : undefined,
  spanGaps,
  points: { size: 4, fill: colour, space: 40, ...((dashed || stepped) && { show: false }) },
  ...(stepped && { paths: uPlot.paths.stepped!({ align: 1 }) }),
});
