# Totals, active vehicles and bad records of a fleet:
#
#   ebbway simulate --duration 6h --output cars.csv
#   ebbway run examples/statistics.yaml --input cars=cars.csv
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: statistics}
spec:
  sources:
    - name: cars
      format: csv
      key: id
      time: {field: time}
      position: {lat: lat, lon: lon, speed: speed}
  stages:
    - name: totals
      query:
        sql: SELECT count(*) AS fixes, round(avg(speed), 1) AS mean_speed, max(speed) AS top_speed FROM cars
        window: {size: 1h}
    - name: active
      query:
        sql: |
          SELECT count(DISTINCT id) AS reporting, count(DISTINCT id) FILTER (WHERE speed > 5) AS moving FROM cars
        window: {size: 10m, slide: 1m}
    - name: bad_records
      query:
        sql: SELECT fault, count(*) AS records, last(reason) AS example FROM cars.rejected GROUP BY fault
        window: {size: 1h}
    - {name: speeding, input: cars, overspeed: {limit: 100}}
    - name: worst_drivers
      query:
        sql: |
          SELECT key AS vehicle, count(*) AS episodes, sum(duration) AS seconds FROM speeding
          WHERE type = 'overspeed.end' GROUP BY key ORDER BY seconds DESC LIMIT 5
        window: {size: 1h}
