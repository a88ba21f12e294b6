import type { Feature } from "geojson";
import type {
  CircleLayerSpecification,
  FillLayerSpecification,
  GeoJSONSource,
  LineLayerSpecification,
} from "maplibre-gl";
import { useId, useLayoutEffect } from "preact/hooks";
import { useMap } from "./map-view";

type Unbound<Layer> = Omit<Layer, "id" | "source">;

export type LayerStyle =
  Unbound<FillLayerSpecification> | Unbound<LineLayerSpecification> | Unbound<CircleLayerSpecification>;

/** Keeps `features` on the map. `styles` must not change. */
export function useGeoJson(styles: LayerStyle[], features: Feature[]) {
  const { map } = useMap();
  const source = useId();
  useLayoutEffect(() => {
    const layers = styles.map((style, index) => ({ ...style, source, id: `${source}-${index}` }));
    map.addSource(source, { type: "geojson", data: { type: "FeatureCollection", features: [] } });
    for (const layer of layers) map.addLayer(layer);
    return () => {
      for (const { id } of layers) map.removeLayer(id);
      map.removeSource(source);
    };
  }, [map, source, styles]);
  useLayoutEffect(() => {
    void map.getSource<GeoJSONSource>(source)?.setData({ type: "FeatureCollection", features });
  }, [map, source, features]);
}
