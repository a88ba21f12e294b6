import type uPlot from "uplot";
import type { ResultRow } from "../api/types";
import { compareNames, SECOND } from "../format";

export interface Series {
  name: string;
  /** Newest first. */
  rows: ResultRow[];
}

/** A row with no key is told from the others of its window by its texts. */
const seriesName = ({ key, row }: ResultRow) =>
  key ??
  (Object.values(row)
    .filter((value) => typeof value === "string")
    .join(" · ") ||
    "All");

export function splitByKey(rows: ResultRow[]): Series[] {
  return [...Map.groupBy(rows, seriesName)]
    .map(([name, rows]) => ({ name, rows }))
    .sort((a, b) => compareNames(a.name, b.name));
}

/** Leaves out a column that only repeats a numeric key. */
export function numericColumns(rows: ResultRow[]) {
  const columns = new Set<string>();
  for (const { key, row } of rows) {
    for (const [column, value] of Object.entries(row)) {
      if (typeof value === "number" && String(value) !== key) columns.add(column);
    }
  }
  return [...columns];
}

export function alignColumn(series: Series[], column: string): uPlot.AlignedData {
  const valuesByTime = series.map(({ rows }) => new Map(rows.map(({ time, row }) => [Date.parse(time), row[column]])));
  const times = [...new Set(valuesByTime.flatMap((values) => [...values.keys()]))].sort((a, b) => a - b);
  const asNumber = (value: unknown) => (typeof value === "number" ? value : null);
  return [
    times.map((time) => time / SECOND),
    ...valuesByTime.map((values) => times.map((time) => asNumber(values.get(time)))),
  ];
}
