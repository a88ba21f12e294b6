import { useCallback, useState } from "preact/hooks";
import { get } from "../api/client";
import type { Page, Pipeline, ResultRow, Stage } from "../api/types";
import { DAY, formatCount, HOUR, MINUTE, SECOND, toRfc3339 } from "../format";
import { useGet } from "../hooks/use-get";
import { useResource } from "../hooks/use-resource";
import { link, navigate } from "../router";
import { IconButton } from "../ui/icon";
import { Segments } from "../ui/fields";
import { Empty, Loaded } from "../ui/states";
import { Results } from "./results";

const MOST_ROWS = 5000;
const REFRESH = 5 * SECOND;
const SPANS = [
  [15 * MINUTE, "15 min"],
  [HOUR, "1 h"],
  [6 * HOUR, "6 h"],
  [DAY, "24 h"],
] as const;

export function SensorsPage({ stageName, onlyKey }: { stageName: string | null; onlyKey: string }) {
  const pipeline = useGet<Pipeline>("pipeline");
  return (
    <Loaded resource={pipeline}>
      {({ stages }) => {
        const queries = stages.filter(({ kind }) => kind === "query");
        const stage = queries.find(({ name }) => name === stageName) ?? queries[0];
        return stage ? (
          <QueryResults queries={queries} stage={stage} onlyKey={onlyKey} />
        ) : (
          <Empty icon="pulse" title="This topology has no queries">
            Add a query stage, and the numbers in its results are charted here.
          </Empty>
        );
      }}
    </Loaded>
  );
}

/** The span ends with the latest result, as the data may be old. */
async function loadResults(stage: string, key: string, span: number, signal: AbortSignal) {
  const latest = await get<Page<ResultRow>>("results", { stage, key, limit: 1 }, signal);
  if (!latest.items[0]) return latest;
  const from = toRfc3339(Date.parse(latest.items[0].time) - span);
  return get<Page<ResultRow>>("results", { stage, key, from, limit: MOST_ROWS }, signal);
}

function QueryResults({ queries, stage, onlyKey }: { queries: Stage[]; stage: Stage; onlyKey: string }) {
  const [span, setSpan] = useState<number>(HOUR);
  const load = useCallback(
    (signal: AbortSignal) => loadResults(stage.name, onlyKey, span, signal),
    [stage.name, onlyKey, span],
  );
  const results = useResource(load, REFRESH);
  const show = (name: string, key: string) => navigate(link("sensors", name, { key }));
  return (
    <div class="page">
      <header class="page-header">
        <h1>Sensors</h1>
        <Segments
          label="Query"
          value={stage.name}
          options={queries.map(({ name }) => [name, name] as const)}
          onChange={(name) => show(name, onlyKey)}
        />
        {onlyKey && (
          <span class="tag">
            <span class="clip">Only {onlyKey}</span>
            <IconButton icon="close" label="Show all keys" onClick={() => show(stage.name, "")} />
          </span>
        )}
        <span class="grow" />
        <Segments label="Period up to the latest result" value={span} options={SPANS} onChange={setSpan} />
      </header>
      <pre class="card sql">{stage.sql?.trim()}</pre>
      <Loaded resource={results}>
        {({ items, next }) =>
          items.length ? (
            <>
              {next && (
                <p class="muted">
                  These are the newest {formatCount(MOST_ROWS)} rows. Open one key to see further back.
                </p>
              )}
              <Results key={stage.name} stage={stage.name} rows={items} />
            </>
          ) : (
            <Empty icon="pulse" title={onlyKey ? `No results for ${onlyKey}` : "No results yet"}>
              They appear here as the query’s windows close.
            </Empty>
          )
        }
      </Loaded>
    </div>
  );
}
