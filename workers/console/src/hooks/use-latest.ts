import { useRef } from "preact/hooks";

/** Lets a long-lived listener see the newest value without being installed again. */
export function useLatest<Value>(value: Value) {
  const latest = useRef(value);
  latest.current = value;
  return latest;
}
