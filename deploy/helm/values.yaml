# Needed: an image that is built from deploy/Dockerfile. Task pods take their runner from it too.
image: ""
imagePullSecrets: []

# Needed: as in the configuration, such as [{url: "https://example.com/app.git"}].
repos: []

# Each has a name, and the keys of a pool of the configuration. Tasks that name none go to the first.
# The executor "cluster" is this cluster. A pool without an executor is for remote workers.
pools:
  - {name: default, executor: cluster}

# The settings of the executor "cluster". Keys of the configuration's "kubernetes" may be added.
cluster:
  # For the tasks that name no image of their own.
  image: debian:trixie
  # By default RELEASE-tasks. It cannot be the service's, whose secrets a pod could mount.
  namespace: ""
# Whether the chart makes that namespace. Those that a pool names must be there already.
createTaskNamespace: true

# Any other keys of the configuration, such as executors, access, retention or trace_url.
config: {}

# With a project, the records are in Firestore, and a standby runs. Else they are in SQLite, on the volume.
# It takes the keys of the configuration's "firestore".
firestore: {}
# For Firestore alone.
replicas: 2
# For Firestore alone: a ReadWriteMany claim for logs and files. Without it, they go with the leader's pod.
sharedClaim: ""

# For SQLite alone. An uninstall keeps the claim.
volume:
  size: 60Gi
  storageClass: ""
  existingClaim: ""

# Files for {file: /secrets/NAME} in the configuration. One that is called gitconfig is git's, for its credentials.
secrets: {}
# Secrets of your own, whose keys become such files too.
existingSecrets: []
# One with the keys editor, metrics and worker. Without it the chart makes those tokens, and keeps them over
# upgrades. A tool that renders the chart without asking the cluster needs it.
existingTokens: ""

# As for a container, such as [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://jaeger:4318"}].
env: []
# Such as iam.gke.io/gcp-service-account.
serviceAccountAnnotations: {}
resources:
  requests: {cpu: 500m, memory: 1Gi}
nodeSelector: {}
tolerations: []

# With a host, the service gets an Ingress, and that is its public_url. TLS ends there.
ingress:
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

monitoring:
  # A PodMonitor and the alerts, for the Prometheus Operator.
  operator: false
  # A ConfigMap with the dashboard, for Grafana's sidecar.
  dashboard: false
  # For all three.
  labels: {}
