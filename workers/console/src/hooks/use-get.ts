import { useCallback } from "preact/hooks";
import { get, type Query, withQuery } from "../api/client";
import { useResource } from "./use-resource";

export function useGet<Body>(path: string, query: Query = {}, refreshEvery?: number) {
  const address = withQuery(path, query);
  const load = useCallback((signal: AbortSignal) => get<Body>(address, {}, signal), [address]);
  return useResource(load, refreshEvery);
}
