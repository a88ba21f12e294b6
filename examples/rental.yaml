# A rental fleet whose cars have JT/T 808 terminals. On one machine:
#
#   ebbway terminal enrol examples/rental.yaml --state state/ $(seq 13900000000 13900000199)
#   ebbway run examples/rental.yaml --state state/ &
#   ebbway simulate --vehicles 200 --terminals localhost:6808 &
#
# On a cluster, `kubectl apply` it. It then has a gateway behind the Service `rental-terminals`.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: rental}
spec:
  sources:
    - name: cars
      format: jt808
      terminals:
        obd:
          - {name: rpm, extra: 0x81}
          - {name: coolant, extra: 0x84, offset: -40}
  stages:
    - {name: zones, input: cars, geofence: {}}
    - {name: speeding, input: cars, overspeed: {limit: 80}}
    - {name: trips, input: cars, trips: {stops: true, idling: 10m, slow: {below: 12, minDuration: 2m}}}
    - {name: tired, input: cars, fatigue: {daily: 8h}}
    - {name: driving, input: cars, harsh: {}}
    - {name: detours, input: cars, route: {}}
    - {name: raised, input: cars, alarms: {}}
    - {name: engines, input: cars, threshold: {bands: [{field: coolant, max: 110, hysteresis: 5}]}}
  fences:
    - name: airport
      geojson: {type: Feature, properties: {radius: 2500, speedLimit: 40}, geometry: {type: Point, coordinates: [121.335, 31.197]}}
    # The planned route of one car.
    - name: shuttle
      geojson:
        type: Feature
        properties: {width: 400, vehicles: ["013900000000"]}
        geometry: {type: LineString, coordinates: [[121.335, 31.197], [121.40, 31.20], [121.47, 31.227]]}
  sinks:
    - {name: events, kafka: {topic: rental.events}}
    - name: warnings
      driver:
        texts:
          overspeed.start: Please slow down. The limit is {limit} km/h.
          fatigue.warning: Please plan a rest in the next half hour.
          route.leave: You have left your route.
