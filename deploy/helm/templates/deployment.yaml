apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "scheduler.metadata" . | nindent 2 }}
spec:
  {{- if or .Values.postgres .Values.firestore }}
  replicas: {{ .Values.replicas }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- else }}
  # Only one instance can use the volume, so the old pod must stop before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "scheduler.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "scheduler.selector" . | nindent 8 }}
      annotations:
        # This checksum makes a change of the settings replace the pods.
        checksum/config: {{ print (include "scheduler.config" .) (toJson .Values.secrets) | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # With service links, a Service named "scheduler" would set SCHEDULER_* variables in the pod.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ .Values.imagePullSecrets | toJson }}
      nodeSelector: {{ .Values.nodeSelector | toJson }}
      tolerations: {{ .Values.tolerations | toJson }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "scheduler.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: {{ required "image is needed: build it from deploy/Dockerfile, and push it" .Values.image | quote }}
          args: [serve, --config=/etc/scheduler/config.yaml, --data=/var/lib/scheduler/data, "--listen=:8080", "--advertise=[$(POD_IP)]:8080", --json]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: GIT_CONFIG_GLOBAL, value: /secrets/gitconfig}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: http, containerPort: 8080}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          # An unreachable repository must not make the service unready, which would cut off its pages and task pods.
          readinessProbe: {httpGet: {path: "/readyz?exclude=repos", port: http}, timeoutSeconds: 5, periodSeconds: 5}
          resources: {{ .Values.resources | toJson }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/scheduler, readOnly: true}
            - {name: data, mountPath: /var/lib/scheduler}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.sharedClaim }}
            - {name: shared, mountPath: /shared}
            {{- end }}
            - {name: tokens, mountPath: /tokens, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: tokens, secret: {secretName: {{ include "scheduler.tokens" . | quote }}}}
        - name: secrets
          projected:
            sources:
              {{- range prepend .Values.existingSecrets .Release.Name }}
              - secret: {name: {{ . | quote }}}
              {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- if or .Values.postgres .Values.firestore }}
        - {name: data, emptyDir: {}}
        {{- else }}
        - {name: data, persistentVolumeClaim: {claimName: {{ .Values.volume.existingClaim | default .Release.Name | quote }}}}
        {{- end }}
        {{- with .Values.sharedClaim }}
        - {name: shared, persistentVolumeClaim: {claimName: {{ . | quote }}}}
        {{- end }}
