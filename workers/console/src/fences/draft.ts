import { fencePath, get, isNotFound, LARGEST_PAGE, send } from "../api/client";
import type { FenceCollection, FencePart, FenceProperties } from "../api/types";
import type { Tool } from "./sketch";

type Rules = Pick<FenceProperties, "speedLimit" | "vehicles">;

/** A fence while it is being edited. */
export interface Draft {
  /** Null until the fence exists. */
  savedName: string | null;
  name: string;
  parts: FencePart[];
  /** The tool in use, or the index of the part that is being reshaped. */
  active: Tool | number;
  /** Only those that were touched, as the parts of a fence may differ in the others. */
  rules: Rules;
}

export const newDraft = (vehicleKey: string | null): Draft => ({
  savedName: null,
  name: "",
  parts: [],
  active: "polygon",
  rules: vehicleKey ? { vehicles: [vehicleKey] } : {},
});

/** It takes every page, as saving replaces the whole fence. */
export async function loadDraft(name: string, signal: AbortSignal): Promise<Draft> {
  let parts: FencePart[] = [];
  let cursor: FenceCollection["next"];
  do {
    const page: FenceCollection = await get(fencePath(name), { limit: LARGEST_PAGE, cursor }, signal);
    parts = parts.concat(page.features);
    cursor = page.next;
  } while (cursor);
  return { savedName: name, name, parts, active: 0, rules: {} };
}

export function rulesOf({ parts, rules }: Draft): Rules {
  const { speedLimit, vehicles } = parts[0]?.properties ?? {};
  return { speedLimit, vehicles, ...rules };
}

/** Replaces the active part, or adds one that was just drawn. */
export function withPart(draft: Draft, part: FencePart): Draft {
  if (typeof draft.active === "number") return { ...draft, parts: draft.parts.with(draft.active, part) };
  const added = { ...part, properties: { ...rulesOf(draft), ...part.properties } };
  return { ...draft, parts: [...draft.parts, added], active: draft.parts.length };
}

export function withoutPart(draft: Draft, index: number): Draft {
  const parts = draft.parts.toSpliced(index, 1);
  return parts.length ? { ...draft, parts, active: 0 } : { ...draft, parts, active: "polygon", rules: rulesOf(draft) };
}

async function exists(name: string) {
  try {
    await get(fencePath(name));
    return true;
  } catch (error) {
    if (isNotFound(error)) return false;
    throw error;
  }
}

export const removeFence = (name: string) => send("DELETE", fencePath(name));

export async function saveFence({ savedName, name: typedName, parts, rules }: Draft) {
  const name = typedName === savedName ? typedName : typedName.trim();
  if (name !== savedName && (await exists(name))) throw new Error(`There is already a fence named “${name}”.`);
  const features = parts.map((part) => ({ ...part, properties: { ...part.properties, ...rules, name } }));
  await send("PUT", fencePath(name), { type: "FeatureCollection", features });
  if (savedName !== null && savedName !== name) await removeFence(savedName);
}
