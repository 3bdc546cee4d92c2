// Package schedulerv1 is the service's API: the messages, a client and the
// handler's interface, generated from the .proto files here. docs/api.md is its manual.
package schedulerv1
