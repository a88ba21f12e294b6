import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { Pipeline } from "../api/types";
import { SECOND } from "../format";

const MOST_SAMPLES = 150;
/** Workers report less often than they are asked, so a rate over one interval would jump about. */
const SAMPLES_PER_RATE = 5;

/** Records per second since the page was opened, as seconds and rates. */
export function useThroughput(pipeline: Pipeline): [number[], number[]] {
  const [samples, setSamples] = useState<{ second: number; records: number }[]>([]);
  useLayoutEffect(() => {
    const sample = { second: Date.now() / SECOND, records: pipeline.records };
    setSamples((old) => {
      // The count falls when a worker restarts. Moving the old samples along keeps their rates.
      const fall = Math.max(0, (old.at(-1)?.records ?? 0) - sample.records);
      return [...old.slice(-MOST_SAMPLES).map((kept) => ({ ...kept, records: kept.records - fall })), sample];
    });
  }, [pipeline]);
  return useMemo(() => {
    const ends = samples.slice(1);
    const rates = ends.map((end, index) => {
      const start = samples[Math.max(0, index + 1 - SAMPLES_PER_RATE)]!;
      return (end.records - start.records) / (end.second - start.second);
    });
    return [ends.map(({ second }) => second), rates];
  }, [samples]);
}
