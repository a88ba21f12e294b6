{{- $name := printf "%s-operator" .Release.Name }}
{{- $kind := .Values.watchNamespace | empty | ternary "ClusterRole" "Role" }}
{{- $role := printf "%s-%s" $name .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ebbway.labels" . | nindent 4 }}
---
# It has no right to Secrets: it only names them in the workers' pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "ebbway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [ebbway.dev], resources: [streamtopologies], verbs: [get, list, watch, patch]}
  - {apiGroups: [ebbway.dev], resources: [sdopolicies], verbs: [list, watch]}
  - {apiGroups: [ebbway.dev], resources: [streamtopologies/status, sdopolicies/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps, services], verbs: &own [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments], verbs: *own}
  - {apiGroups: [batch], resources: [jobs], verbs: *own}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *own}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "ebbway.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ebbway.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ebbway.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
