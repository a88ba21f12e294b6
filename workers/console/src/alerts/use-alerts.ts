import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { stream } from "../api/stream";
import type { Alert } from "../api/types";
import { useAction } from "../hooks/use-action";
import { useLatest } from "../hooks/use-latest";
import { type Pages, usePages } from "../hooks/use-pages";

const MOST_ARRIVALS = 200;

export type AlertFilter = { key?: string; type?: string; from?: string; to?: string; limit?: number };

const matches = ({ key, type, from }: AlertFilter, alert: Alert) =>
  (!key || alert.key === key) &&
  (!type || type.split(",").includes(alert.type)) &&
  (!from || Date.parse(alert.time) >= Date.parse(from));

function newestFirst(alerts: Alert[]) {
  const unique = new Map(alerts.map((alert) => [alert.id, alert]));
  return [...unique.values()].sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
}

/** Stored alerts and, while `live`, those that arrive. */
export function useAlerts(filter: AlertFilter, live = true): Pages<Alert> {
  const stored = usePages<Alert>("events", filter);
  const [arrived, setArrived] = useState<Alert[]>([]);
  const latestFilter = useLatest(filter);
  const { run, ...progress } = useAction();
  const { reload } = stored;

  useLayoutEffect(() => setArrived([]), [filter.key, filter.type, filter.from, filter.to]);
  useLayoutEffect(() => {
    if (!live) return;
    // What arrived before a pause or a gap does not join on to what is loaded after it.
    setArrived([]);
    const stopReloading = stream.gaps.subscribe(() => {
      setArrived([]);
      reload();
    });
    const stopListening = stream.alerts.subscribe((alerts) => {
      const wanted = alerts.filter((alert) => matches(latestFilter.current, alert));
      if (wanted.length) setArrived((old) => newestFirst([...wanted, ...old]).slice(0, MOST_ARRIVALS));
    });
    return () => {
      stopReloading();
      stopListening();
    };
  }, [live, reload, latestFilter]);

  // Once arrivals have been dropped, the stored pages no longer join on to the rest.
  const hasHole = arrived.length === MOST_ARRIVALS;
  const data = useMemo(
    () => stored.data && (hasHole ? arrived : newestFirst([...arrived, ...stored.data])),
    [arrived, hasHole, stored.data],
  );
  const rejoin = () => stored.restart(2 * MOST_ARRIVALS).then(() => setArrived([]));
  return { ...stored, data, more: hasHole ? { ...progress, load: () => run(rejoin) } : stored.more };
}
