# A plant whose machines report several kinds of reading, each with its own limits and reporting period:
#
#   ebbway simulate --machines 20 --output readings.csv
#   ebbway run examples/machines.yaml --input readings=readings.csv
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: machines}
spec:
  sources:
    - {name: readings, format: csv, key: id, time: {field: time}}
  stages:
    - name: alarms
      input: readings
      threshold:
        kindField: kind
        bands:
          - {kind: temperature, field: value, max: 85, hysteresis: 3, minDuration: 10s}
          - {kind: pressure, field: value, min: 3, max: 8, hysteresis: 0.5}
        silence: 1m

    # Vibration is reported each second, and those results are rolled up into minutes.
    - name: vibration
      query:
        sql: |
          SELECT id, count(*) AS readings, sum(value) AS total, max(value) AS peak
          FROM readings WHERE kind = 'vibration' GROUP BY id
        window: {size: 1s}
    - name: vibration_by_minute
      query:
        sql: SELECT id, sum(total) / sum(readings) AS mean, max(peak) AS peak FROM vibration GROUP BY id
        window: {size: 1m}
    - name: wear
      input: vibration_by_minute
      threshold:
        bands: [{field: mean, max: 4.5}]

    - name: hottest
      query:
        sql: |
          SELECT id, round(avg(value), 1) AS mean FROM readings WHERE kind = 'temperature'
          GROUP BY id ORDER BY mean DESC LIMIT 3
        window: {size: 30s, slide: 10s}

    - name: hot_and_dry
      query:
        sql: |
          SELECT t.id, count(*) AS readings
          FROM readings t JOIN readings p USING (id, time)
          WHERE t.kind = 'temperature' AND t.value > 85 AND p.kind = 'pressure' AND p.value < 3
          GROUP BY t.id
        window: {size: 1m}
