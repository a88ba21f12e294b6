# Watches only this namespace, with a Role in place of a ClusterRole. All of them by default.
watchNamespace: ""

imagePullPolicy: IfNotPresent
# Each as {name: SECRET}. Workers look for it in their own namespace.
imagePullSecrets: []

operator:
  # The images are published nowhere: docs/kubernetes.md says how to build them. The tag is the chart's appVersion by default.
  image: {repository: ebbway-operator, tag: ""}
  # One works, and the others stand by.
  replicas: 1
  # How often each topology's workers are scraped.
  tuningPeriod: 10s
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

workers:
  image: {repository: ebbway, tag: ""}
  # The only other images that a topology may run, as NAME: REFERENCE. It asks for one with `spec.workers.image: NAME`.
  images: {}
  # For a topology that sets none.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # For all workers, such as OTEL_EXPORTER_OTLP_ENDPOINT.
  env: []

# For a topology that names no server of its own, written as in a topology but with no `schema`.
# Secrets are those of the topology's namespace.
connections: {}
#  kafka: {brokers: ["kafka.infra:9092"]}
#  redis: {url: "redis://redis.infra:6379"}
#  postgres: {url: "postgres://postgres.infra/fleet", username: ebbway, password: {name: postgres, key: password}}

api:
  # Each of these gets the Secret ebbway-api, with tokens of its own. By default watchNamespace, or else "default".
  tokenNamespaces: []

crds:
  # `helm upgrade` upgrades them, and `helm uninstall` leaves them. Turn it off to apply crds/generated yourself.
  install: true

# One Kafka node, one Redis and one PostgreSQL as the default connections, with no password and no replica: not for production.
tryout:
  enabled: false
  kafkaImage: apache/kafka:4.1.0
  redisImage: redis:7.4-alpine
  postgresImage: postgres:17
  # The size of each one's volume, which takes the cluster's default storage class.
  storage: 5Gi

monitoring:
  # Needs the Prometheus operator.
  serviceMonitor: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
