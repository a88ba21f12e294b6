apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ebbway.labels" . | nindent 4 }}
data:
  settings.json: | {{- include "ebbway.settings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ebbway.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "ebbway.labels" . | nindent 6 }}
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels: {{- include "ebbway.labels" . | nindent 8 }}
        app.kubernetes.io/component: operator
      annotations:
        ebbway.dev/settings: {{ include "ebbway.settings" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      enableServiceLinks: false
      securityContext: {{- include "ebbway.podSecurity" . | nindent 8 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.operator.nodeSelector }}
      tolerations: {{ toJson .Values.operator.tolerations }}
      affinity: {{ toJson .Values.operator.affinity }}
      volumes:
        - {name: settings, configMap: {name: {{ .Release.Name }}-operator}}
      containers:
        - name: operator
          image: {{ include "ebbway.image" (dict "image" .Values.operator.image "root" .) | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [/etc/ebbway/settings.json, --lease, {{ .Release.Name }}-operator, --listen, "0.0.0.0:9465"]
          ports:
            - {name: http, containerPort: 9465}
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          resources: {{ toJson .Values.operator.resources }}
          volumeMounts:
            - {name: settings, mountPath: /etc/ebbway}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- include "ebbway.containerSecurity" . | nindent 12 }}
            readOnlyRootFilesystem: true
