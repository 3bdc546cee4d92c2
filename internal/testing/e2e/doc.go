// Package e2e holds the end-to-end tests. They run the built program against the systems that it works with:
// Swarming's handlers and a content store, a Kubernetes control plane, Google's emulators and an OTLP receiver.
// They also test the files in deploy/. The tests that need only git are in cmd/scheduler.
package e2e
