{{- define "ebbway.tryout.kafka" -}}
image: {{ .Values.tryout.kafkaImage | quote }}
resources: {requests: {cpu: 200m, memory: 768Mi}}
env:
  {{- /* A volume's root may have lost+found, which Kafka takes for a broken topic. */}}
  - {name: KAFKA_LOG_DIRS, value: /data/kafka}
  - {name: KAFKA_HEAP_OPTS, value: -Xmx512m}
  - {name: KAFKA_NODE_ID, value: "1"}
  - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
  - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@localhost:9093"}
  - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
  - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://localhost:9093"}
  - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://{{ .Release.Name }}-kafka.{{ .Release.Namespace }}.svc:9092"}
  - {name: KAFKA_LISTENER_SECURITY_PROTOCOL_MAP, value: "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"}
  - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
  - {name: KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR, value: "1"}
  - {name: KAFKA_TRANSACTION_STATE_LOG_MIN_ISR, value: "1"}
  - {name: KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS, value: "0"}
{{- end }}

{{- define "ebbway.tryout.redis" -}}
image: {{ .Values.tryout.redisImage | quote }}
resources: {requests: {cpu: 50m, memory: 128Mi}}
command: [redis-server, --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction, --protected-mode, "no"]
{{- end }}

{{- define "ebbway.tryout.postgres" -}}
image: {{ .Values.tryout.postgresImage | quote }}
resources: {requests: {cpu: 100m, memory: 256Mi}}
env:
  - {name: PGDATA, value: /data/postgres}
  - {name: POSTGRES_HOST_AUTH_METHOD, value: trust}
{{- end }}

{{- if .Values.tryout.enabled }}
{{- range $server, $port := dict "kafka" 9092 "redis" 6379 "postgres" 5432 }}
{{- $labels := merge (include "ebbway.labels" $ | fromYaml) (dict "app.kubernetes.io/component" $server) | toJson }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $.Release.Name }}-{{ $server }}, namespace: {{ $.Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {{ $labels }}
  ports:
    - {name: {{ $server }}, port: {{ $port }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $.Release.Name }}-{{ $server }}, namespace: {{ $.Release.Namespace }}, labels: {{ $labels }}}
spec:
  serviceName: {{ $.Release.Name }}-{{ $server }}
  selector: {matchLabels: {{ $labels }}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ $.Values.tryout.storage }}}}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      automountServiceAccountToken: false
      {{- /* Kafka's image would take a variable such as KAFKA_PORT for a setting. */}}
      enableServiceLinks: false
      securityContext: {{- include "ebbway.podSecurity" $ | nindent 8 }}
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
      containers:
        - name: {{ $server }}
          {{- include (print "ebbway.tryout." $server) $ | nindent 10 }}
          readinessProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /data}
          securityContext: {{- include "ebbway.containerSecurity" $ | nindent 12 }}
{{- end }}
{{- end }}
