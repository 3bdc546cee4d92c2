package repo

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestShrinkDropsOnlyWhatNothingNeeds(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	noise := make([]byte, 2*minGarbageBytes)
	assert.Must(rand.NewChaCha8([32]byte{}).Read(noise))
	commits := map[string]types.CommitID{"garbage": branchOff(r, "garbage", first, files{"large": string(noise)})}
	for _, name := range []string{"kept", "needed", "late", "lent", "young"} {
		commits[name] = branchOff(r, name, first, files{name: name})
	}
	r.Git("checkout", "--quiet", "main")
	r.Git("tag", "--annotate", "--message=lent", "v1", string(first))
	r.Git("branch", "--delete", "--force", "young")
	m := mirrorOf(t, "file://"+r.Dir)
	expect(t, "keep", m.Keep(t.Context(), "queue", []types.CommitID{commits["kept"]}), nil)
	r.Git("branch", "--delete", "--force", "garbage", "kept", "needed", "late")
	assert.Must(m.Sync(t.Context()))
	checkout := gittest.New(t)
	expect(t, "checkout", m.Checkout(t.Context(), first, checkout.Dir), nil)
	r.Git("branch", "--delete", "--force", "lent")
	r.Git("tag", "--delete", "v1")
	assert.Must(m.Sync(t.Context()))
	longAgo := time.Now().Add(-48 * time.Hour)
	for _, pack := range assert.Must(filepath.Glob(filepath.Join(m.dir, "objects/pack/*.pack"))) {
		expect(t, "aging", os.Chtimes(pack, longAgo, longAgo), nil)
	}
	expect(t, "a fetch by hash", m.fetchIfAbsent(t.Context(), string(commits["young"])), nil)
	expect(t, "garbage before", m.Has(commits["garbage"]), true)

	// The commit "late" comes to be needed while the mirror is being packed.
	wanted := []types.CommitID{first, commits["needed"], "not a hash"}
	needed := func() ([]types.CommitID, error) {
		defer func() { wanted = append(wanted, commits["late"]) }()
		return wanted, nil
	}
	freed := assert.Must(m.Shrink(t.Context(), time.Now().Add(-time.Hour), needed))
	expect(t, "space is freed", freed > minGarbageBytes && assert.Must(m.objectBytes()) < minGarbageBytes, true)
	for name, commit := range commits {
		expect(t, name, m.Has(commit), name != "garbage")
	}
	expect(t, "the ancestry of a removed commit", assert.Must(m.IsAncestor(t.Context(), first, commits["needed"])), true)
	expect(t, "refs that would make it trusted", len(assert.Must(m.RefsWith(t.Context(), commits["needed"]))), 0)
	assert.Must(m.git.run(t.Context(), "fsck"))
	checkout.Git("fsck")
	expect(t, "the checkout's tag", checkout.Git("describe"), "v1")

	// Once the checkout and the jobs have ended, nothing holds their commits.
	assert.Must(m.Shrink(t.Context(), time.Now().Add(time.Hour), func() ([]types.CommitID, error) { return nil, nil }))
	expect(t, "kept at the end", assert.Must(m.git.run(t.Context(), "for-each-ref", "--format=%(objectname)", keepPrefix)), string(commits["kept"]))
}
