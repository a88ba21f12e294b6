# For `ebbway-edge`: sensors publish JSON such as {"celsius": 71.5, "bar": 4.2} on plant/LINE/SENSOR. Only the alarms and
# the summaries go to Kafka, where examples/plants.yaml reads them. Without `sinks`, they go to standard output.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: gateway}
spec:
  connections:
    kafka: {brokers: ["localhost:9092"]}
  sources:
    - name: readings
      key: sensor
      mqtt: {broker: "localhost:1883", topics: ["plant/{line}/{sensor}"]}
  stages:
    - name: alarms
      input: readings
      threshold:
        bands: [{field: celsius, max: 85, hysteresis: 3}]
        silence: 5m
    - name: temperatures
      query:
        sql: SELECT sensor, count(*) AS readings, avg(celsius) AS mean, max(celsius) AS peak FROM readings GROUP BY sensor
        window: {size: 10s}
    - name: pressures
      query:
        sql: SELECT sensor, min(bar) AS least, stddev(bar) AS spread FROM readings GROUP BY sensor
        window: {size: 1m, slide: 10s}
    - name: lines
      query:
        sql: SELECT line, count(DISTINCT sensor) AS sensors, avg(celsius) AS mean FROM readings GROUP BY line
        window: {size: 30s, slide: 5s}
  sinks:
    - {name: temperatures, inputs: [temperatures], kafka: {topic: plant.temperatures}}
    - {name: others, inputs: [alarms, pressures, lines], kafka: {topic: plant.events}}
