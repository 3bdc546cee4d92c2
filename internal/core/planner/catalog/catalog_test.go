package catalog

import (
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/skip"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func newCatalog() *Catalog { return New(memorysize.New(nil, pools.New(nil), &changeset.Set{})) }

func names(all []*Series) (names []types.TaskName) {
	for _, s := range all {
		names = append(names, s.Name())
	}
	return names
}

func TestAnAttemptMarksWhatItCanAffect(t *testing.T) {
	c := newCatalog()
	f := c.Repo("repo").File(plannertest.File(
		plannertest.Task("build"), plannertest.Task("lint"), plannertest.Task("pack", "build"), plannertest.Task("test", "pack"),
	))
	affected := func(succeeded bool) []types.TaskName {
		f.MarkAffectedStale(f.Task("build"), succeeded)
		return names(c.TakeStale())
	}
	assert.Equal(t, "a failure", affected(false), []types.TaskName{"build"})
	assert.Equal(t, "a success", affected(true), []types.TaskName{"build", "pack"})
	f.Series(f.Task("test")).SetQueuesDependencies(true)
	f.Series(f.Task("lint")).SetQueuesDependencies(true)
	assert.Equal(t, "a failure with indirect series", affected(false), []types.TaskName{"build", "test"})
}

func TestStaleYieldsEachSeriesOnceIncludingLateOnes(t *testing.T) {
	c := newCatalog()
	r := c.Repo("repo")
	r.File(plannertest.File(plannertest.Task("a"), plannertest.Task("b")))
	r.MarkStale("b")
	r.MarkStale("unknown")
	var seen []*Series
	for s := range c.Stale() {
		seen = append(seen, s)
		r.MarkAllStale()
	}
	assert.Equal(t, "series", names(seen), []types.TaskName{"b", "a"})
}

func TestPruneDropsOnlyTheSeriesThatNoFileHas(t *testing.T) {
	c := newCatalog()
	r := c.Repo("repo")
	old := plannertest.File(plannertest.Task("a"), plannertest.Task("b"))
	r.File(old)
	used := map[*File]bool{r.File(plannertest.File(plannertest.Task("b"))): true}
	r.MarkAllStale()
	removed, _ := r.Prune(used)
	assert.Equal(t, "removed", names(removed), []types.TaskName{"a"})
	assert.Equal(t, "still stale", names(c.TakeStale()), []types.TaskName{"b"})
	assert.Equal(t, "whether the old b is defined", r.Defines(old.Task("b")), false)
	_, pruned := r.Prune(used)
	assert.Equal(t, "pruned again", pruned, false)
}

func TestARefusalIsOfOneDefinitionAndASkipRuleOfAName(t *testing.T) {
	c := newCatalog()
	r := c.Repo("repo")
	first := r.File(plannertest.File(plannertest.Task("a")))
	c.SetSkipRules(assert.Must(skip.CompileAll([]types.SkipRule{{Name: "rule", TaskPatterns: []string{"a|b"}}})))
	second := r.File(plannertest.File(plannertest.Task("a"), plannertest.Task("b")))
	assert.Equal(t, "the rule of an old series", first.SkippedBy(first.Task("a"), "c1").Name(), "rule")
	assert.Equal(t, "the rule of a new series", second.SkippedBy(second.Task("b"), "c1").Name(), "rule")
	assert.Equal(t, "news", []bool{r.SetRefusal(first.Task("a"), "no"), r.SetRefusal(first.Task("a"), "no")}, []bool{true, false})
	assert.Equal(t, "refusals", []string{first.Refusal(first.Task("a")), second.Refusal(second.Task("a"))}, []string{"no", ""})
}
