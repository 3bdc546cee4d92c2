// Package e2e holds the tests that run the built program against Swarming's
// handlers, a content store, Google's emulators and an OTLP receiver.
package e2e
