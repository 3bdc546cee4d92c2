# The quick checks that scheduler runs on its own repository. .ci/run has the full set.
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
    command: go test -json -short ./internal/core/... ./internal/parse/tasksfile
    reports: [stdout]
    rerun: go test -json -short -run <(TESTS_REGEX) ./internal/core/... ./internal/parse/tasksfile
