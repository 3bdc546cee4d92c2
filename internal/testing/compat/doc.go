// Package compat tests compatibility with earlier releases. It checks that the data that a release has stored
// still opens, and that scripts, clients and workers written for that release still work. The Go API is checked
// separately, by .ci/apidiff.
//
// Each folder of testdata holds the fixtures of one release, and is never changed. To record the fixtures of the
// current version:
//
//	go test ./internal/testing/compat -keep NAME
package compat
