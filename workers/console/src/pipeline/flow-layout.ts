import type { Pipeline } from "../api/types";

export interface Cell {
  column: number;
  row: number;
}

/** Lays sources and stages out as trees, each stage to the right of the input that is furthest along. */
export function layOutFlow({ sources, stages }: Pipeline) {
  const names = [...sources, ...stages].map(({ name }) => name);
  // A table such as `cars.rejected` belongs to its source.
  const nodeOf = (input: string) =>
    names.find((name) => name === input) ?? names.find((name) => input.startsWith(`${name}.`)) ?? [];
  const inputs = new Map(stages.map((stage) => [stage.name, [...new Set(stage.inputs.flatMap(nodeOf))]]));
  const inputsOf = (name: string) => inputs.get(name) ?? [];
  const columnOf = (name: string): number => Math.max(-1, ...inputsOf(name).map(columnOf)) + 1;
  const parentOf = (name: string) => inputsOf(name).find((input) => columnOf(input) === columnOf(name) - 1);

  const cells = new Map<string, Cell>();
  let rows = 0;
  const place = (name: string) => {
    const firstRow = rows;
    const children = names.filter((other) => parentOf(other) === name);
    children.forEach(place);
    if (!children.length) rows++;
    cells.set(name, { column: columnOf(name), row: (firstRow + rows - 1) / 2 });
  };
  names.filter((name) => !inputsOf(name).length).forEach(place);

  const edges = names.flatMap((name) => inputsOf(name).map((input) => [cells.get(input)!, cells.get(name)!] as const));
  return { cells, edges, rows, columns: Math.max(0, ...names.map(columnOf)) + 1 };
}
