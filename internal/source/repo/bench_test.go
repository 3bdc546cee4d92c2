package repo

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

// BenchmarkTheNextCommit writes out a commit of 10,000 files of 4 kB, of which 10 have changed, and compares the
// time with that of "git worktree add".
func BenchmarkTheNextCommit(b *testing.B) {
	r := gittest.New(b)
	commit := func(count, version int) {
		changed := files{}
		for i := range count {
			changed[fmt.Sprintf("d%d/f%d", i%200, i)] = strings.Repeat(fmt.Sprintf("%5d %4d\n", i, version), 372)
		}
		r.Commit("commit", changed)
	}
	commit(10_000, 0)
	m := mirrorOf(b, r.Dir)
	assert.Must(m.Inputs(b.Context(), r.Head(), spec.WholeTree(), "app"))
	var ours, gits time.Duration
	for version := 1; b.Loop(); version++ {
		commit(10, version)
		head, dir, began := assert.Must(m.Sync(b.Context())).Head, b.TempDir(), time.Now()
		assert.Equal(b, "laying out", m.trees.store.Materialize(b.Context(), assert.Must(m.Inputs(b.Context(), head, spec.WholeTree(), "app")), dir), nil)
		ours += time.Since(began)
		began = time.Now()
		r.Git("worktree", "add", "--detach", filepath.Join(b.TempDir(), "tree"), "HEAD")
		gits += time.Since(began)
	}
	b.ReportMetric(float64(ours.Milliseconds())/float64(b.N), "our-ms")
	b.ReportMetric(float64(gits.Milliseconds())/float64(b.N), "git-ms")
}
