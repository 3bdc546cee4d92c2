# The repository is REPO, in .env. For several, list them under "repos", and take --repo out of compose.yaml.
public_url: http://localhost:8080
trace_url: http://localhost:16686/trace/{trace_id}
worker: {slots: 0}
access:
  tokens:
    editor: {role: editor, secret: {file: /run/secrets/editor-token}}
    worker: {role: worker, secret: {file: /run/secrets/worker-token}}
    metrics: {role: viewer, secret: {file: /run/secrets/metrics-token}}
