version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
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
