// Package compat holds only tests: that what a release has stored still opens, and that what was
// written against it still works. Each folder of testdata is one release's, and is never changed.
//
// To add that of the present version:
//
//	go test ./internal/testing/compat -keep NAME
package compat
