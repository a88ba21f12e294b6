# A topology that carries its own fences and memory policy, and reads a live stream:
#
#   ebbway simulate --format jsonl | ebbway run examples/depot.yaml --input cars=-
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: depot}
spec:
  sdoPolicy: depot
  sources:
    - name: cars
      format: jsonl
      key: id
      time: {field: time}
      position: {lat: lat, lon: lon, speed: speed}
      kafka: {topic: fleet.positions}
  stages:
    - {name: calls, input: cars, geofence: {dwell: 60s, crossings: true}}
    - {name: speeding, input: cars, overspeed: {limit: 110}}
  fences:
    - geojson:
        type: Feature
        properties: {name: depot, radius: 2000, speedLimit: 40}
        geometry: {type: Point, coordinates: [117.0, 30.0]}
    - configMap: roads
---
apiVersion: ebbway.dev/v1alpha1
kind: SdoPolicy
metadata: {name: depot}
spec:
  expiry: 30s
  maxMemory: 64Mi
  retention: 90d
  autotune: {targetHitRate: 0.95, maxExpiry: 1h}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: roads}
data:
  ring-road.geojson: |
    {
      "type": "Feature",
      "properties": {"width": 40},
      "geometry": {"type": "LineString", "coordinates": [[116.95, 29.96], [117.05, 29.96], [117.05, 30.04]]}
    }
