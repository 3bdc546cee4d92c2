package format

import (
	"net/url"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// Revert says how a revert stands, and what holds it up.
func Revert(r *pb.Revert) string {
	if r.Trouble != "" {
		return r.Summary + "; it is held up, and keeps trying: " + r.Trouble
	}
	return r.Summary
}

// RevertPage returns the path of the service's page that says most about a revert, or "" if there is none.
func RevertPage(r *pb.Revert) string {
	switch {
	case r.EntryId != "":
		return "/queue/" + url.PathEscape(r.EntryId)
	case len(r.JobIds) > 0:
		return "/jobs/" + url.PathEscape(r.JobIds[0])
	}
	return ""
}
