package planner

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// tree gives each folder of a commit the commit that has last changed it. The paths of the tests' tasks are such folders.
type tree map[string]types.CommitID

// change records that a commit has its parent's tree, with some folders changed.
func (s *fixture) change(id, parent types.CommitID, folders ...string) {
	if s.trees == nil {
		s.trees = map[types.CommitID]tree{}
	}
	s.trees[id] = tree{}
	maps.Copy(s.trees[id], s.trees[parent])
	for _, folder := range folders {
		s.trees[id][folder] = id
	}
}

func (s *fixture) untouched(from, to types.CommitID) spec.TaskSet {
	return s.files[to].PathRules().Untouched(s.files[from].PathRules(), func(t *spec.Task) bool {
		return slices.ContainsFunc(t.Paths, func(folder string) bool { return s.trees[from][folder] != s.trees[to][folder] })
	})
}

func (s *fixture) untouchedAt(c history.Commit) (sets []spec.TaskSet) {
	if !s.files[c.ID].HasPaths() {
		return nil
	}
	for _, parent := range c.Parents {
		sets = append(sets, s.untouched(parent, c.ID))
	}
	return sets
}

// pushChanges adds one commit for each letter of a text, which changes the folder of that name.
func (s *fixture) pushChanges(folders string) {
	for _, folder := range folders {
		s.now = s.now.Add(time.Minute)
		id := types.CommitID(fmt.Sprint("c", len(s.files)+1))
		s.change(id, s.head, string(folder))
		s.commit(id, s.head)
	}
	s.publish()
	s.Restore(s.now, Records{})
}

func (s *fixture) explanation(task types.TaskName, commit types.CommitID) Explanation {
	return s.ExplainTask(s.now, regularKey(commit, task))[0]
}
