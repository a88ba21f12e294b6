{{- range .Values.api.tokenNamespaces | default (list (.Values.watchNamespace | default "default")) }}
{{- $made := (lookup "v1" "Secret" . "ebbway-api").data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: ebbway-api
  namespace: {{ . | quote }}
  labels:
    {{- include "ebbway.labels" $ | nindent 4 }}
  # Topologies outlast the release.
  annotations: {helm.sh/resource-policy: keep}
data:
  admin: {{ $made.admin | default (randAlphaNum 40 | b64enc) | quote }}
  read: {{ $made.read | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
