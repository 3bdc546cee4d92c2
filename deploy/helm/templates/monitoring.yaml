{{- if .Values.monitoring.operator }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ .Values.monitoring.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "scheduler.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      authorization: {credentials: {name: {{ include "scheduler.tokens" . | quote }}, key: metrics}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ .Values.monitoring.labels | toJson }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) .Values.monitoring.labels (dict "grafana_dashboard" "1") | toJson }}
data:
  scheduler.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
