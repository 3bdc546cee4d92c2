apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "scheduler.metadata" . | nindent 2 }}
  annotations: {{ .Values.serviceAccountAnnotations | toJson }}
{{- range include "scheduler.podNamespaces" . | splitList " " | compact }}
{{- if and $.Values.createTaskNamespace (eq . (include "scheduler.taskNamespace" $)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . | quote }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name | quote }}
  namespace: {{ . | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name | quote }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
