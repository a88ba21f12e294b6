# The benchmark's topology. Cleaning and eviction are on, as by default. The margin is off because
# the peer has none.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: fences}
spec:
  sources:
    - name: cars
      format: csv
      key: id
      time: {field: time}
      position: {lat: lat, lon: lon, speed: speed}
  stages:
    - {name: zones, input: cars, geofence: {margin: 0}}
