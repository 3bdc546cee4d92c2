# In this folder, "buf generate" writes the Go files beside the definitions.
version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-connect-go]
    out: .
    opt: [paths=source_relative, package_suffix, simple]
