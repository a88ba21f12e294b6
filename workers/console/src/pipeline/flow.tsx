import type { Pipeline } from "../api/types";
import { plural, toWords } from "../format";
import { link } from "../router";
import { type Cell, layOutFlow } from "./flow-layout";

const NODE = { width: 180, height: 46 };
const GAP = { across: 48, down: 8 };

const leftOf = (column: number) => column * (NODE.width + GAP.across);
const topOf = (row: number) => row * (NODE.height + GAP.down);

function curve(from: Cell, to: Cell) {
  const [startX, endX] = [leftOf(from.column) + NODE.width, leftOf(to.column)];
  const [startY, endY] = [from, to].map(({ row }) => topOf(row) + NODE.height / 2);
  const bend = (startX + endX) / 2;
  return `M${startX} ${startY}C${bend} ${startY} ${bend} ${endY} ${endX} ${endY}`;
}

export function Flow({ pipeline }: { pipeline: Pipeline }) {
  const { cells, edges, rows, columns } = layOutFlow(pipeline);
  const box = (name: string) => {
    const { column, row } = cells.get(name)!;
    return {
      left: `${leftOf(column)}px`,
      top: `${topOf(row)}px`,
      width: `${NODE.width}px`,
      height: `${NODE.height}px`,
    };
  };
  return (
    <section class="card" aria-label="Flow">
      <header class="card-header">
        <h2>Sources and stages</h2>
      </header>
      <div class="flow">
        <div>
          <svg width={leftOf(columns) - GAP.across} height={topOf(rows) - GAP.down} aria-hidden="true">
            {edges.map(([from, to], index) => (
              <path key={index} d={curve(from, to)} />
            ))}
          </svg>
          {pipeline.sources.map(({ name, format }) => (
            <div key={name} class="node lines source" style={box(name)}>
              <strong class="clip">{name}</strong>
              <small class="muted">source · {format}</small>
            </div>
          ))}
          {pipeline.stages.map(({ name, kind, sql, events }) => (
            <div key={name} class="node lines" style={box(name)} title={sql ?? undefined}>
              <strong class="clip">{kind === "query" ? <a href={link("sensors", name)}>{name}</a> : name}</strong>
              <small class="row">
                <span class="muted grow clip">{kind}</span>
                {plural(events, kind === "query" ? "row" : "event")}
              </small>
            </div>
          ))}
        </div>
      </div>
      {pipeline.sinks.length > 0 && (
        <footer class="row wrap sinks">
          <span class="muted">Sinks</span>
          {pipeline.sinks.map(({ name, kind }) => (
            <span key={name} class="tag">
              {name === kind ? name : `${name} · ${toWords(kind)}`}
            </span>
          ))}
        </footer>
      )}
    </section>
  );
}
