# The fleet example as a service, on a Kafka and a Redis on this machine:
#
#   ebbway worker examples/service.yaml &
#   ebbway simulate --rows 0 --fences cities.geojson
#   ebbway fence set examples/service.yaml cities.geojson
#   ebbway simulate --topology examples/service.yaml --rate 2000 --duration 12h &
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: service}
spec:
  connections:
    kafka: {brokers: ["localhost:9092"]}
    redis: {url: "redis://localhost:6379"}
  sources:
    - name: cars
      format: jsonl
      key: id
      time: {field: time}
      position: {lat: lat, lon: lon, speed: speed}
      kafka: {topic: fleet.positions}
  stages:
    - {name: zones, input: cars, geofence: {}}
    - {name: speeding, input: cars, overspeed: {limit: 100, minDuration: 20s}}
  sinks:
    - {name: events, kafka: {topic: fleet.events}}
    - {name: map, liveView: {}}
    - {name: dispatch, inputs: [speeding], webhook: {url: "http://localhost:8080/speeding"}}
