{{- define "ebbway.labels" -}}
app.kubernetes.io/name: ebbway
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "ebbway.image" -}}
{{ .image.repository }}:{{ .image.tag | default .root.Chart.AppVersion }}
{{- end }}

{{- define "ebbway.podSecurity" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "ebbway.containerSecurity" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{- define "ebbway.settings" -}}
{{- $tryout := dict }}
{{- if .Values.tryout.enabled }}
{{- $_ := set $tryout "kafka" (dict "brokers" (list (printf "%s-kafka.%s.svc:9092" .Release.Name .Release.Namespace))) }}
{{- $_ := set $tryout "redis" (dict "url" (printf "redis://%s-redis.%s.svc:6379" .Release.Name .Release.Namespace)) }}
{{- $_ := set $tryout "postgres" (dict "url" (printf "postgres://%s-postgres.%s.svc/postgres" .Release.Name .Release.Namespace) "username" "postgres") }}
{{- end }}
{{- dict
  "namespace" (.Values.watchNamespace | default nil)
  "tuningPeriod" .Values.operator.tuningPeriod
  "image" (include "ebbway.image" (dict "image" .Values.workers.image "root" .))
  "images" .Values.workers.images
  "imagePullPolicy" .Values.imagePullPolicy
  "imagePullSecrets" (.Values.imagePullSecrets | default nil)
  "env" (.Values.workers.env | default nil)
  "resources" .Values.workers.resources
  "kafka" (.Values.connections.kafka | default $tryout.kafka)
  "postgres" (.Values.connections.postgres | default $tryout.postgres)
  "redis" (.Values.connections.redis | default $tryout.redis)
  | toPrettyJson }}
{{- end }}
