apiVersion: v1
kind: Secret
metadata:
  {{- include "scheduler.metadata" . | nindent 2 }}
data:
  {{- range $name, $value := .Values.secrets }}
  {{ $name | quote }}: {{ $value | b64enc | quote }}
  {{- end }}
{{- if not .Values.existingTokens }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "scheduler.tokens" .)).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "scheduler.tokens" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
data:
  {{- range list "editor" "metrics" "worker" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
