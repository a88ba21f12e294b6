import { useState } from "preact/hooks";

/** Runs what a user has asked for, and keeps how it went. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const run = (action: () => Promise<unknown>) => {
    setState({ busy: true });
    action().then(
      () => setState({ busy: false }),
      (error: Error) => setState({ busy: false, error }),
    );
  };
  return { ...state, run };
}
