# Fence visits and speeding, for the fleet that `ebbway simulate` makes up:
#
#   ebbway simulate --fences cities.geojson --output cars.csv
#   ebbway run examples/fleet.yaml --input cars=cars.csv --fences cities.geojson
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: fleet}
spec:
  sources:
    - name: cars
      format: csv
      key: id
      time: {field: time}
      position: {lat: lat, lon: lon, speed: speed}
  stages:
    - {name: zones, input: cars, geofence: {}}
    - {name: speeding, input: cars, overspeed: {limit: 100, minDuration: 20s}}
