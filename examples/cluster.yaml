# A topology with all that a cluster adds. It takes the chart's default Kafka and Redis:
#
#   kubectl apply --filename examples/cluster.yaml
#   kubectl exec deployment/vans-workers -- ebbway simulate --topology /etc/ebbway/topology.yaml --rate 2000
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: vans}
spec:
  sdoPolicy: vans
  partitions: 8
  workers:
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
    nodeSelector: {kubernetes.io/os: linux}
  sources:
    - name: vans
      format: jsonl
      key: id
      time: {field: time}
      position: {lat: lat, lon: lon, speed: speed}
      kafka: {topic: vans.positions}
  stages:
    - {name: zones, input: vans, geofence: {}}
    - name: traffic
      query:
        sql: SELECT count(*) AS fixes, count(DISTINCT id) AS vans FROM vans
        window: {size: 10s}
    - name: pace
      query:
        sql: SELECT id, avg(speed) AS mean FROM vans GROUP BY id
        window: {size: 10m}
  fences:
    - configMap: depots
  sinks:
    - {name: alerts, inputs: [zones], kafka: {topic: vans.alerts}}
    - {name: results, inputs: [traffic, pace], kafka: {topic: vans.results}}
    - {name: map, liveView: {}}
---
apiVersion: ebbway.dev/v1alpha1
kind: SdoPolicy
metadata: {name: vans}
spec:
  expiry: 5s
  autotune: {targetHitRate: 0.95, maxExpiry: 1h}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: depots}
data:
  depot.geojson: |
    {"type": "Feature", "properties": {"radius": 100}, "geometry": {"type": "Point", "coordinates": [117.0, 30.0]}}
