import type { Map as LibreMap } from "maplibre-gl";
import { type ComponentChildren, createContext } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useConfig } from "../config";
import { useLatest } from "../hooks/use-latest";
import { IconButton } from "../ui/icon";
import { Empty, Loading } from "../ui/states";
import { createMap, loadStyle } from "./base-map";
import type { Bounds } from "./geometry";
import { paintGraticule } from "./graticule";
import { Overlay } from "./overlay";

interface ReadyMap {
  map: LibreMap;
  overlay: Overlay;
  hasBaseMap: boolean;
}

const MapContext = createContext<ReadyMap | null>(null);

export const useMap = () => useContext(MapContext)!;

interface Props {
  /** The map is fitted to `bounds` whenever this changes, unless it is null. */
  subject: unknown;
  bounds: () => Bounds | null;
  closestZoom?: number;
  /** Layers, lowest first. They must use layout effects, whose clean-up runs while the map still exists. */
  children: ComponentChildren;
}

export function MapView({ subject, bounds, closestZoom = 15, children }: Props) {
  const { mapStyle } = useConfig();
  const container = useRef<HTMLDivElement>(null);
  const [ready, setReady] = useState<ReadyMap>();
  const [unsupported, setUnsupported] = useState(false);

  useLayoutEffect(() => {
    let map: LibreMap;
    try {
      map = createMap(container.current!);
    } catch {
      return setUnsupported(true);
    }
    const overlay = new Overlay(map);
    void loadStyle(map, mapStyle).then((hasBaseMap) => {
      if (!hasBaseMap) overlay.add((sheet) => paintGraticule(map, sheet));
      setReady({ map, overlay, hasBaseMap });
    });
    return () => queueMicrotask(() => map.remove());
  }, [mapStyle]);

  const fit = useLatest((animate: boolean) => {
    const box = bounds();
    if (!ready || !box) return;
    const { clientWidth, clientHeight } = ready.map.getContainer();
    const padding = Math.min(64, clientWidth / 6, clientHeight / 6);
    ready.map.fitBounds(box, { padding, maxZoom: closestZoom, animate, duration: 500 });
  });
  useLayoutEffect(() => {
    if (subject != null) fit.current(false);
  }, [ready, subject, fit]);

  return (
    <section class="map" aria-label="Map">
      <div ref={container} class="map-surface" />
      {ready ? (
        <MapContext.Provider value={ready}>
          <div class="map-tools floating">
            <IconButton icon="plus" label="Zoom in" onClick={() => ready.map.zoomIn()} />
            <IconButton icon="minus" label="Zoom out" onClick={() => ready.map.zoomOut()} />
            <IconButton icon="fit" label="Fit the view" onClick={() => fit.current(true)} />
          </div>
          {mapStyle && !ready.hasBaseMap && <p class="map-note floating">The base map could not be loaded</p>}
          {children}
        </MapContext.Provider>
      ) : unsupported ? (
        <Empty icon="map" title="The map needs WebGL 2">
          This browser does not offer it.
        </Empty>
      ) : (
        <Loading />
      )}
    </section>
  );
}
