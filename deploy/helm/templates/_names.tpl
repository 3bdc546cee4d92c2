{{- define "scheduler.selector" -}}
app.kubernetes.io/name: scheduler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "scheduler.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "scheduler.selector" . | nindent 2 }}
{{- end }}

{{- define "scheduler.tokens" -}}
{{ .Values.existingTokens | default (printf "%s-tokens" .Release.Name) }}
{{- end }}

{{- define "scheduler.taskNamespace" -}}
{{ .Values.cluster.namespace | default (printf "%s-tasks" .Release.Name) }}
{{- end }}

{{- /* The namespaces in which this cluster's pools create pods, separated by spaces. */ -}}
{{- define "scheduler.podNamespaces" -}}
{{- $all := list }}
{{- range .Values.pools }}
  {{- if eq (.executor | default "") "cluster" }}
    {{- $all = append $all (.namespace | default (include "scheduler.taskNamespace" $)) }}
  {{- end }}
{{- end }}
{{- if has .Release.Namespace $all }}
  {{- fail "tasks need another namespace than the service's: change cluster.namespace, or the pool's" }}
{{- end }}
{{- $all | uniq | join " " }}
{{- end }}
