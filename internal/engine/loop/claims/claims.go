// Package claims holds people's notes that they are working on a failure. A claim lapses by itself once its failure is
// over, which planner.FollowClaim decides.
package claims

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop/controls"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// The manual states these limits.
const (
	maxClaims = 500
	// maxTestBytes bounds the names of one claim's tests, so that its record fits into every store.
	maxTestBytes = 64 << 10
)

// These actions appear in the audit log.
const (
	actionClaim   types.Action = "claim"
	actionUnclaim types.Action = "unclaim"
)

// reviewPause is how many times as long as a review has taken the next one is put off.
const reviewPause = 20

// Options holds the dependencies of Claims.
type Options struct {
	Planner *planner.Planner
	Writer  *persist.Writer
	Repos   *repos.Repos
	Audit   *controls.AuditLog
	Now     func() time.Time
}

// Claims holds the claims. It is for the loop's goroutine only.
type Claims struct {
	options   Options
	supported bool
	// claims are oldest first. Some may have lapsed since the last review.
	claims     []planner.Claim
	nextReview time.Time
}

// New restores the stored claims.
func New(options Options, stored persist.StoredClaims) *Claims {
	return &Claims{options: options, supported: stored.Supported, claims: stored.Claims}
}

// Standing returns the claims that have not lapsed, oldest first.
func (c *Claims) Standing() (standing []planner.Claim) {
	for _, claim := range c.claims {
		if left, stands := c.follow(claim); stands {
			standing = append(standing, left)
		}
	}
	return standing
}

// follow returns what is left of a claim. It changes nothing before the claim's repository has been read.
func (c *Claims) follow(claim planner.Claim) (_ planner.Claim, stands bool) {
	snapshot := c.options.Repos.Snapshot(claim.Repo)
	if snapshot == nil {
		return claim, c.options.Repos.Watches(claim.Repo)
	}
	for _, branch := range snapshot.Branches {
		if branch.Name == claim.Branch {
			return c.options.Planner.FollowClaim(claim, branch.Head)
		}
	}
	return claim, false
}

// Review stores what has become of the claims, unless the last review was too recent.
func (c *Claims) Review() {
	began := time.Now()
	if began.Before(c.nextReview) {
		return
	}
	c.update(c.follow)
	c.nextReview = began.Add(reviewPause * time.Since(began))
}

// update replaces each claim with what a function leaves of it. The function may move Since, and take tests away.
func (c *Claims) update(change func(planner.Claim) (_ planner.Claim, stands bool)) {
	var kept []planner.Claim
	for _, old := range c.claims {
		claim, stands := change(old)
		if !stands {
			c.options.Writer.SetClaim(old.ID, nil)
			continue
		}
		if claim.Since != old.Since || len(claim.Tests) != len(old.Tests) {
			c.options.Writer.SetClaim(claim.ID, &claim)
		}
		kept = append(kept, claim)
	}
	c.claims = kept
}

// Request asks for claims on the failures that it selects.
type Request struct {
	Repo types.Repo
	// Branch may be empty. It is then the first branch that has such a failure, starting with the main one.
	Branch string
	// Task selects suites as spec.Selector does.
	Task types.TaskName
	// Tests select tests as testresult.Selects does. If there are none, all that fails in the suites is selected.
	Tests   []string
	Message string
	By      types.Actor
}

// Add makes a claim for each failing suite that a request selects. They take over from earlier claims on the same failures.
func (c *Claims) Add(r Request) ([]planner.Claim, error) {
	if !c.supported {
		return nil, requesterror.Errorf(requesterror.ErrNotNow, "this kind of store cannot keep claims")
	}
	added, err := c.draft(r)
	if err != nil {
		return nil, err
	}
	c.update(c.follow)
	count := len(added)
	for _, old := range c.claims {
		if _, stands := yield(old, added); stands {
			count++
		}
	}
	if count > maxClaims {
		return nil, requesterror.Errorf(requesterror.ErrLimit, "that would make %d claims, and the limit is %d", count, maxClaims)
	}
	c.update(func(old planner.Claim) (planner.Claim, bool) { return yield(old, added) })
	for _, claim := range added {
		c.claims = append(c.claims, claim)
		c.options.Writer.SetClaim(claim.ID, &claim)
	}
	c.options.Audit.Add(r.By, actionClaim, describe(added[0], r.Task))
	return added, nil
}

// yield returns what is left of a claim once newer ones have taken their failures.
func yield(old planner.Claim, newer []planner.Claim) (_ planner.Claim, stands bool) {
	for _, claim := range newer {
		if claim.Repo == old.Repo && claim.Branch == old.Branch && claim.Task == old.Task && (len(claim.Tests) > 0) == (len(old.Tests) > 0) {
			old.Tests = slices.DeleteFunc(slices.Clone(old.Tests), func(name types.TestName) bool { return slices.Contains(claim.Tests, name) })
			return old, len(old.Tests) > 0
		}
	}
	return old, true
}

// draft returns the claims that a request asks for, of which there is at least one.
func (c *Claims) draft(r Request) ([]planner.Claim, error) {
	snapshot := c.options.Repos.Snapshot(r.Repo)
	if snapshot == nil {
		return nil, requesterror.Errorf(requesterror.ErrNotNow, "%s has not been read yet", r.Repo)
	}
	for _, branch := range snapshot.Branches {
		if r.Branch != "" && r.Branch != branch.Name {
			continue
		}
		if claims := c.draftOn(r, snapshot, branch); claims != nil {
			return claims, nil
		}
	}
	subject := string(r.Task)
	if len(r.Tests) > 0 {
		subject = fmt.Sprintf("%.200s in %s", r.Tests[0], r.Task)
	}
	return nil, requesterror.Errorf(requesterror.ErrNotFound, `%s is not failing on %s; "scheduler status" lists what is`, subject, cmp.Or(r.Branch, "any branch"))
}

func (c *Claims) draftOn(r Request, snapshot *repowatch.Snapshot, branch repowatch.Branch) (claims []planner.Claim) {
	selects := spec.Selector(string(r.Task))
	// Shards may have last run at different commits. A claim starts from the newest, since an older one may have passes.
	age := map[types.CommitID]int{}
	for i, commit := range snapshot.Ancestry(branch.Head) {
		age[commit.ID] = i
	}
	failures := c.options.Planner.HealthOf(r.Repo, branch.Head, snapshot.Main(), branch.Name).Failures
	slices.SortStableFunc(failures, func(a, b planner.Failure) int { return age[a.Commit] - age[b.Commit] })
	for _, f := range failures {
		tests := selectTests(r.Tests, f.Tests)
		if !selects(string(f.Task)) || len(r.Tests) > 0 && len(tests) == 0 {
			continue
		}
		suite := spec.SuiteOf(f.Task)
		i := slices.IndexFunc(claims, func(other planner.Claim) bool {
			return other.Task == suite && (len(other.Tests) > 0) == (len(tests) > 0)
		})
		if i < 0 {
			i = len(claims)
			claims = append(claims, planner.Claim{
				ID: db.NewKey(), Repo: r.Repo, Branch: branch.Name, Task: suite, Since: f.Commit, Message: r.Message, By: r.By, Added: c.options.Now(),
			})
		}
		claims[i].Tests = firstThatFit(append(claims[i].Tests, tests...))
	}
	return claims
}

// selectTests returns the failed tests that some texts select, or all of them if there are no texts.
func selectTests(texts []string, failed []types.TestName) []types.TestName {
	return slices.DeleteFunc(slices.Clone(failed), func(name types.TestName) bool {
		return len(texts) > 0 && !slices.ContainsFunc(texts, func(text string) bool { return testresult.Selects(text, name) })
	})
}

func firstThatFit(tests []types.TestName) []types.TestName {
	size := 0
	for i, name := range tests {
		size += len(name)
		if size > maxTestBytes {
			return tests[:i]
		}
	}
	return tests
}

// Delete withdraws a claim, whoever made it, and returns it.
func (c *Claims) Delete(by types.Actor, id string) (planner.Claim, error) {
	i := slices.IndexFunc(c.claims, func(claim planner.Claim) bool { return claim.ID == id })
	if i < 0 {
		return planner.Claim{}, requesterror.Errorf(requesterror.ErrNotFound, "there is no such claim; it may have lapsed, or somebody has taken it over")
	}
	claim := c.claims[i]
	c.claims = slices.Delete(c.claims, i, i+1)
	c.options.Writer.SetClaim(id, nil)
	c.options.Audit.Add(by, actionUnclaim, describe(claim, claim.Task))
	return claim, nil
}

// describe words a claim for the audit log, under the name of a task.
func describe(claim planner.Claim, task types.TaskName) string {
	subject := fmt.Sprintf("%.100s on %.100s", task, claim.Branch)
	if len(claim.Tests) > 0 {
		subject = fmt.Sprintf("%.150s in %s", testresult.Describe(claim.Tests), subject)
	}
	if claim.Message != "" {
		subject += ": " + claim.Message
	}
	return subject
}
