# What `ebbway demo` runs: cars with JT/T 808 terminals, machines that report readings, and the console.
#
# With Kafka, Redis and PostgreSQL under `connections`, `ebbway worker`, `gateway` and `api` run the same file.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: demo}
spec:
  partitions: 4
  sources:
    - {name: cars, format: jt808, terminals: {}}
    - {name: readings, format: jsonl, key: id, time: {field: time}}
  stages:
    - {name: zones, input: cars, geofence: {}}
    - {name: speeding, input: cars, overspeed: {limit: 90, minDuration: 15s}}
    - {name: trips, input: cars, trips: {stops: true}}
    - {name: tired, input: cars, fatigue: {}}
    - name: alarms
      input: readings
      threshold:
        kindField: kind
        bands:
          - {kind: temperature, field: value, max: 85, hysteresis: 3, minDuration: 10s}
          - {kind: pressure, field: value, min: 3, max: 8, hysteresis: 0.5}
    - name: temperature
      query:
        sql: |
          SELECT id, round(avg(value), 1) AS mean, max(value) AS peak FROM readings
          WHERE kind = 'temperature' GROUP BY id
        window: {size: 10s}
    - name: vibration
      query:
        sql: SELECT id, round(avg(value), 2) AS mean FROM readings WHERE kind = 'vibration' GROUP BY id
        window: {size: 30s, slide: 10s}
  sinks:
    - {name: history, history: {retention: 1d}}
    - {name: live, liveView: {}}
  api: {}
