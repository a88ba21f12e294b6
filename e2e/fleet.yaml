# The large fleet's topology. Expiry is tuned, as by default. The margin is off because the peer has none.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: fleet}
spec:
  sources:
    - name: cars
      format: csv
      columns: [id, time, lon, lat, speed]
      key: id
      time: {field: time}
      position: {lat: lat, lon: lon, speed: speed}
  stages:
    - {name: zones, input: cars, geofence: {margin: 0}}
    - {name: trips, input: cars, trips: {}}
    - name: pace
      query:
        sql: SELECT id, count(*) AS fixes, avg(speed) AS mean FROM cars GROUP BY id
        window: {size: 5m}
