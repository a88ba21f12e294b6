# For a cluster: reads what any number of gateways send with examples/gateway.yaml.
apiVersion: ebbway.dev/v1alpha1
kind: StreamTopology
metadata: {name: plants}
spec:
  connections:
    kafka: {brokers: ["localhost:9092"]}
    redis: {url: "redis://localhost:6379"}
  sources:
    - {name: temperatures, format: edge, kafka: {topic: plant.temperatures}}
  stages:
    - name: minutes
      query:
        sql: SELECT key, sum(readings) AS readings, sum(mean * readings) / sum(readings) AS mean FROM temperatures GROUP BY key
        window: {size: 1m}
    - name: running_hot
      input: minutes
      threshold:
        bands: [{field: mean, max: 75}]
  sinks:
    - {name: alerts, kafka: {topic: plant.alerts}}
