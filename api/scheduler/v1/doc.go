// Package schedulerv1 is the scheduler's API: its messages, clients and handler interfaces, all generated from the
// .proto files in this folder. The manual is docs/api.md.
//
// SchedulerService is what people, scripts and the command line call. OverviewService adds what a dashboard needs,
// such as the grid of results. WorkerService is the protocol of remote workers.
//
// Other programs may implement the generated interfaces, so a service that has been released never gains a method.
// New calls go into a new service. A message may gain fields.
package schedulerv1
