apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "scheduler.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "scheduler.config" . | nindent 4 }}
