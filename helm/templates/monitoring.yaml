{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $.Release.Name }}-workers
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson (merge (include "ebbway.labels" $ | fromYaml) .labels) }}
spec:
  namespaceSelector: {{ $.Values.watchNamespace | empty | ternary (dict "any" true) (dict "matchNames" (list $.Values.watchNamespace)) | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: ebbway-operator}
  endpoints:
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_service_label_ebbway_dev_topology], targetLabel: topology}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-dashboard
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson (merge (include "ebbway.labels" $ | fromYaml) .labels) }}
data:
  ebbway.json: | {{- $.Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
