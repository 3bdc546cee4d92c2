# The project's own quick checks. .ci/run is the full set.
x-go: &go
  inputs: [go.mod, go.sum, api, cmd, db, executor, internal, types]
  idempotent: true
  timeout: 15m

tasks:
  format:
    <<: *go
    command: |
      unformatted=$("$(go env GOROOT)/bin/gofmt" -l .)
      [ -z "$unformatted" ] || { echo "not formatted: $unformatted"; exit 1; }
  core:
    <<: *go
    command: go test -short ./internal/core/history ./internal/core/planner ./internal/core/spec ./internal/parse/tasksfile
