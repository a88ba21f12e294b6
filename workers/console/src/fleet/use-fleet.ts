import { useLayoutEffect } from "preact/hooks";
import type { Vehicle } from "../api/types";
import { useDebounced } from "../hooks/use-debounced";
import { usePages } from "../hooks/use-pages";
import { useRenderOn } from "../hooks/use-render-on";
import { fleet } from "./fleet";

export function useFleet() {
  useRenderOn(fleet.ticks);
  return fleet;
}

export function useVehicleSearch(text: string, limit: number) {
  const search = useDebounced(text.trim());
  const found = usePages<Vehicle>("vehicles", { search, limit });
  useLayoutEffect(() => {
    if (found.data) fleet.learn(found.data);
  }, [found.data]);
  return { ...found, search };
}
