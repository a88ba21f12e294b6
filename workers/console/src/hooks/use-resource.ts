import { useCallback, useEffect, useState } from "preact/hooks";

export interface Resource<Data> {
  data?: Data;
  error?: Error;
  reload: () => void;
}

type Loader<Data> = (signal: AbortSignal) => Promise<Data>;

/** A new `load` starts afresh. A reload keeps the old data on show, also if it fails. */
export function useResource<Data>(load: Loader<Data>, refreshEvery?: number): Resource<Data> {
  const [state, setState] = useState<{ load?: Loader<Data>; data?: Data; error?: Error }>({});
  const [attempt, setAttempt] = useState(0);
  const reload = useCallback(() => setAttempt((count) => count + 1), []);

  useEffect(() => {
    const abort = new AbortController();
    let timer: number | undefined;
    const settle = (outcome: { data?: Data; error?: Error }) => {
      if (abort.signal.aborted) return;
      setState((old) => ({ load, data: old.load === load ? old.data : undefined, ...outcome }));
      if (refreshEvery) timer = setTimeout(reload, refreshEvery);
    };
    load(abort.signal).then(
      (data) => settle({ data }),
      (error: Error) => settle({ error }),
    );
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [load, attempt, refreshEvery, reload]);

  return state.load === load ? { data: state.data, error: state.error, reload } : { reload };
}
