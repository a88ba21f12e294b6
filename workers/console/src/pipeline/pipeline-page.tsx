import type { Pipeline } from "../api/types";
import { formatBytes, formatCount, formatDuration, formatPercent, plural, SECOND, UNKNOWN } from "../format";
import { useGet } from "../hooks/use-get";
import { palette } from "../palette";
import { Chart } from "../ui/chart";
import { fromZero } from "../ui/chart-axes";
import { Stat } from "../ui/stat";
import { Loaded, Loading } from "../ui/states";
import { Flow } from "./flow";
import { HitRateCurve } from "./hit-rate-curve";
import { useThroughput } from "./use-throughput";

const THROUGHPUT_LINE = [{ label: "Records per second", colour: palette.track, filled: true }];

export function PipelinePage() {
  const pipeline = useGet<Pipeline>("pipeline", {}, 2 * SECOND);
  return <Loaded resource={pipeline}>{(loaded) => <Overview pipeline={loaded} />}</Loaded>;
}

function Overview({ pipeline }: { pipeline: Pipeline }) {
  const { workers, records, lag, residentKeys, inactiveKeys, residentBytes, expirySeconds, hitRate, targetHitRate } =
    pipeline;
  const throughput = useThroughput(pipeline);
  const rate = throughput[1].at(-1);
  return (
    <div class="page">
      <header class="page-header">
        <h1 class="grow">Pipeline</h1>
        <span class="row muted">
          <i class={`dot ${workers ? "open" : "lost"}`} />
          {workers ? plural(workers, "worker") : "No worker is running"}
        </span>
      </header>
      <div class="figures">
        <Stat label="Records per second" value={rate === undefined ? UNKNOWN : formatCount(rate)}>
          {formatCount(records)} in all
        </Stat>
        <Stat label="Lag" value={formatCount(lag)}>
          records not yet read
        </Stat>
        <Stat label="Resident keys" value={formatCount(residentKeys)}>
          <i class="share" style={{ "--share": `${(100 * residentKeys) / (residentKeys + inactiveKeys || 1)}%` }} />
          {formatCount(inactiveKeys)} inactive · {formatBytes(residentBytes)} in memory
        </Stat>
        <Stat label="Expiry window" value={expirySeconds === null ? "None" : formatDuration(expirySeconds)}>
          {expirySeconds === null ? "idle keys stay in memory" : "until an idle key leaves memory"}
        </Stat>
        <Stat label="Hit rate" value={hitRate === null ? UNKNOWN : formatPercent(hitRate)}>
          {targetHitRate === null ? "no target" : `the target is ${formatPercent(targetHitRate)}`}
        </Stat>
      </div>
      <div class="pipeline">
        <Flow pipeline={pipeline} />
        <div class="stack loose">
          <HitRateCurve pipeline={pipeline} />
          <section class="card">
            <header class="card-header">
              <h2 class="grow">Records per second</h2>
              <span class="muted">since this page was opened</span>
            </header>
            {rate === undefined ? (
              <Loading />
            ) : (
              <Chart
                label="Records per second over time"
                height={160}
                lines={THROUGHPUT_LINE}
                data={throughput}
                yRange={fromZero}
              />
            )}
          </section>
        </div>
      </div>
    </div>
  );
}
