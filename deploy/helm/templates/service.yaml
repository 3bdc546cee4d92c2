apiVersion: v1
kind: Service
metadata:
  {{- include "scheduler.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "scheduler.selector" . | nindent 4 }}
  ports: [{name: http, port: 8080, targetPort: http}]
{{- with .Values.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "scheduler.metadata" $ | nindent 2 }}
  annotations: {{ .annotations | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls: [{hosts: [{{ .host | quote }}], secretName: {{ .tlsSecret | default (printf "%s-tls" $.Release.Name) | quote }}}]
  rules:
    - host: {{ .host | quote }}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name | quote }}, port: {name: http}}}}]
{{- end }}
{{- end }}
