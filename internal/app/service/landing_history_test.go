package service

import (
	"testing"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// These tests take commits off the target, by a force push or by a revert, and look at what the queue brings back.

// queueRevert returns the name under which it has queued the revert of a commit.
func (g *gatedSite) queueRevert(commit types.CommitID) string {
	request := loop.LandRequest{Repo: types.Repo(g.Dir), Revert: &mergequeue.Revert{Commit: commit}, By: "me"}
	return string(assert.Must(g.requests().Land(g.ctx, request)).Ref)
}

func TestWhatAForcePushHasRemovedDoesNotLandAgain(t *testing.T) {
	g := newGatedSite(t, "{method: squash}", gatedTasks)
	culprit := g.change("main", "main", files{"wrong": ""})
	g.change("older", "main", files{"older": ""})
	g.change("main", "main", files{"secret": ""})
	g.start()
	g.setPaused(true)
	revert := g.queueRevert(culprit)
	g.land("older")
	g.queueUp("newer", files{"newer": ""})
	g.awaitPassed("newer")
	g.Git("update-ref", "refs/heads/main", string(culprit))
	g.setPaused(false)
	g.awaitEnd(revert, mergequeue.Landed)
	g.awaitEnd("older", mergequeue.Landed)
	g.awaitEnd("newer", mergequeue.Rejected, "force push")
	g.expectFiles("older")
}

func TestAChangeThatWasRevertedLandsAgainAsAWhole(t *testing.T) {
	g := newGatedSite(t, "{method: squash}", gatedTasks)
	g.start()
	g.queueUp("feature", files{"feature": ""})
	landed := g.awaitEnd("feature", mergequeue.Landed).LandedAs
	g.eventually("the service has seen it", func() bool { return g.head().Commit.Id == string(landed) })
	g.awaitEnd(g.queueRevert(landed), mergequeue.Landed)
	g.change("feature", "feature", files{"fix": ""})
	g.land("feature")
	g.awaitEnd("feature", mergequeue.Landed)
	g.expectFiles("feature", "fix")
}
