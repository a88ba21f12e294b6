import { useMemo, useState } from "preact/hooks";
import type { ResultRow } from "../api/types";
import { fleet } from "../fleet/fleet";
import { formatCount, formatTime, formatValue, UNKNOWN } from "../format";
import { SERIES_COLOURS } from "../palette";
import { link } from "../router";
import { Chart } from "../ui/chart";
import { SearchBox } from "../ui/fields";
import { Empty } from "../ui/states";
import { alignColumn, numericColumns, type Series, splitByKey } from "./series";

const MOST_LISTED = 100;

export function Results({ stage, rows }: { stage: string; rows: ResultRow[] }) {
  const all = useMemo(() => splitByKey(rows), [rows]);
  const columns = useMemo(() => numericColumns(rows), [rows]);
  // A key keeps its slot, and so its colour, while others come and go.
  const [slots, setSlots] = useState(() => SERIES_COLOURS.map((_, slot) => all[slot]?.name));
  const [search, setSearch] = useState("");
  const charted = useMemo(() => all.filter(({ name }) => slots.includes(name)), [all, slots]);
  const colourOf = (name: string) => SERIES_COLOURS[slots.indexOf(name)];
  const freeSlot = slots.findIndex((name) => !all.some((series) => series.name === name));
  const toggle = (name: string) =>
    setSlots(slots.includes(name) ? slots.with(slots.indexOf(name), undefined) : slots.with(freeSlot, name));
  const found = all.filter(({ name }) => `${name} ${fleet.nameOf(name)}`.toLowerCase().includes(search.toLowerCase()));

  return (
    <div class="results">
      <div class="stack loose">
        {charted.length && columns.length ? (
          columns.map((column) => <ColumnChart key={column} column={column} series={charted} colourOf={colourOf} />)
        ) : (
          <div class="card">
            <Empty icon="pulse" title={columns.length ? "Tick a key to chart it" : "These results have no numbers"} />
          </div>
        )}
      </div>
      <section class="card" aria-label="Latest results">
        <header class="card-header">
          <h2 class="grow">Latest by key</h2>
          <SearchBox label="Search keys" value={search} onChange={setSearch} />
        </header>
        <table>
          <thead>
            <tr>
              <th>Key</th>
              {columns.map((column) => (
                <th key={column} class="number">
                  {column}
                </th>
              ))}
              <th class="number">Window end</th>
            </tr>
          </thead>
          <tbody>
            {found.slice(0, MOST_LISTED).map(({ name, rows }) => {
              const { key, row, time } = rows[0]!;
              const colour = colourOf(name);
              return (
                <tr key={name}>
                  <td>
                    <span class="row">
                      <input
                        type="checkbox"
                        aria-label={`Chart ${name}`}
                        style={{ accentColor: colour }}
                        checked={colour !== undefined}
                        disabled={!colour && freeSlot < 0}
                        onChange={() => toggle(name)}
                      />
                      {key ? <a href={link("sensors", stage, { key })}>{fleet.nameOf(key)}</a> : name}
                    </span>
                  </td>
                  {columns.map((column) => (
                    <td key={column} class="number">
                      {formatValue(row[column]) || UNKNOWN}
                    </td>
                  ))}
                  <td class="number muted">{formatTime(time)}</td>
                </tr>
              );
            })}
          </tbody>
        </table>
        {!found.length && <Empty icon="search" title="No key matches" />}
        {found.length > MOST_LISTED && (
          <p class="more muted">Search to find the other {formatCount(found.length - MOST_LISTED)}.</p>
        )}
      </section>
    </div>
  );
}

interface ChartProps {
  column: string;
  series: Series[];
  colourOf: (name: string) => string | undefined;
}

function ColumnChart({ column, series, colourOf }: ChartProps) {
  const data = useMemo(() => alignColumn(series, column), [series, column]);
  const lines = series.map(({ name }) => ({ label: fleet.nameOf(name), colour: colourOf(name)!, spanGaps: true }));
  return (
    <section class="card">
      <header class="card-header">
        <h2>{column}</h2>
      </header>
      <Chart label={`${column} over time`} height={230} lines={lines} data={data} />
    </section>
  );
}
