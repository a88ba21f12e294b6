import { useState } from "preact/hooks";
import { get, type Query } from "../api/client";
import type { Page } from "../api/types";
import { useAction } from "./use-action";
import { useGet } from "./use-get";
import type { Resource } from "./use-resource";

export interface Pages<Item> extends Resource<Item[]> {
  more?: { load: () => void; busy: boolean; error?: Error };
}

/** A list that grows by a page on request, and goes back to its first page on a reload. */
export function usePages<Item>(path: string, query: Query) {
  const first = useGet<Page<Item>>(path, query);
  const [grown, setGrown] = useState<Page<Item> & { from?: Page<Item> }>();
  const { run, ...progress } = useAction();
  const list = grown?.from === first.data ? grown : first.data;

  const extend = async (kept: Item[], paging: Query) => {
    const { items, next } = await get<Page<Item>>(path, { ...query, ...paging });
    setGrown({ from: first.data, items: [...kept, ...items], next });
  };
  const more: Pages<Item>["more"] = list?.next
    ? { ...progress, load: () => run(() => extend(list.items, { cursor: list.next })) }
    : undefined;
  return { ...first, data: list?.items, more, restart: (limit: number) => extend([], { limit }) };
}
