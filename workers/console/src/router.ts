import { useLayoutEffect, useState } from "preact/hooks";
import { type Query, withQuery } from "./api/client";

export interface Route {
  section: string;
  item: string | null;
  query: URLSearchParams;
}

export const link = (section: string, item?: string | null, query: Query = {}) =>
  withQuery(`#/${section}${item ? `/${encodeURIComponent(item)}` : ""}`, query);

export function navigate(hash: string) {
  location.hash = hash;
}

function currentRoute(): Route {
  const [, section = "", item, query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { section, item: item ? decodeLeniently(item) : null, query: new URLSearchParams(query) };
}

function decodeLeniently(segment: string) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

export function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useLayoutEffect(() => {
    const update = () => setRoute(currentRoute());
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}
