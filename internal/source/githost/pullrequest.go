package githost

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/types"
)

var pullRefPattern = regexp.MustCompile(`^refs/pull/([1-9]\d{0,17})/head$`)

// PullRef returns the ref at which GitHub and Gitea keep the head of a pull request.
func PullRef(number Number) types.Ref { return types.Ref(fmt.Sprintf("refs/pull/%d/head", number)) }

// PullAt undoes PullRef.
func PullAt(ref types.Ref) (number Number, found bool) {
	parts := pullRefPattern.FindStringSubmatch(string(ref))
	if parts == nil {
		return 0, false
	}
	parsed, err := strconv.ParseInt(parts[1], 10, 64)
	return Number(parsed), err == nil
}

// Review is the latest verdict of a reviewer whose verdict counts.
type Review struct {
	By     User
	Commit types.CommitID
	// Approves is false if the reviewer has asked for changes.
	Approves bool
}

// CountApprovals decides on a change whose target requires a number of approvals. A request for changes stands until its
// reviewer withdraws it, whichever commit it was made for.
func CountApprovals(change Change, reviews []Review, required int) Approval {
	var objectors []string
	fresh, stale := 0, 0
	for _, review := range reviews {
		switch {
		case !review.Approves:
			objectors = append(objectors, string(review.By))
		case review.Commit == change.Head:
			fresh++
		default:
			stale++
		}
	}
	if objectors != nil {
		slices.Sort(objectors)
		return Approval{Missing: "changes were requested by " + strings.Join(objectors, ", ")}
	}
	if fresh >= required {
		return Approval{Holds: true}
	}
	missing := fmt.Sprintf("commit %s has %d of the %d approvals that %s requires", change.Head.Short(), fresh, required, change.Target)
	if stale > 0 {
		missing += "; an approval of another commit does not count"
	}
	return Approval{Missing: missing}
}
