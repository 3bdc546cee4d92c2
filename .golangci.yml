version: "2"

linters:
  default: standard
  # .ci/run has go vet itself.
  disable: [govet]
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # The layers of docs/architecture.md.
    depguard:
      rules:
        core:
          files: ["**/types/*", "**/internal/{history,schedule,spec,planner}/*", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scheduler/scheduler, desc: the core depends on nothing else of ours}
            - {pkg: os, desc: the core does no I/O}
            - {pkg: net, desc: the core does no I/O}
          allow:
            - github.com/scheduler/scheduler/types
            - github.com/scheduler/scheduler/internal/core/history
            - github.com/scheduler/scheduler/internal/core/schedule
            - github.com/scheduler/scheduler/internal/core/spec
        parts:
          files: ["!**/cmd/**", "!**/internal/{service,doctor,capacity}/*", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/scheduler/scheduler/internal/app/config, desc: a part is handed its settings}
            - {pkg: github.com/scheduler/scheduler/internal/app/service, desc: a part is handed the others}
    errcheck:
      exclude-functions:
        - fmt.Fprintln(os.Stderr)
  exclusions:
    rules:
      # A deferred Close is for what was only read, or whose errors no longer matter.
      - linters: [errcheck]
        source: 'defer [\w.]+\.Close\(\)$'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
