package spec

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
)

// BranchRef returns the full name of a branch, or "" if the name is empty.
func BranchRef(name string) types.Ref {
	if name == "" {
		return ""
	}
	return types.Ref(branchPrefix + name)
}

// TagRef returns the full name of a tag.
func TagRef(name string) types.Ref { return types.Ref(tagPrefix + name) }

// BranchName returns the short name of a branch, or "" if the ref is no branch.
func BranchName(ref types.Ref) string { return nameBelow(branchPrefix, ref) }

// TagName returns the short name of a tag, or "" if the ref is no tag.
func TagName(ref types.Ref) string { return nameBelow(tagPrefix, ref) }

func nameBelow(prefix string, ref types.Ref) string {
	if name, found := strings.CutPrefix(string(ref), prefix); found {
		return name
	}
	return ""
}

// RefsNaming returns the Refs that hold a ref as their branch or their tag. They are empty if it is neither.
func RefsNaming(ref types.Ref) types.Refs {
	switch {
	case BranchName(ref) != "":
		return types.Refs{Branch: ref}
	case TagName(ref) != "":
		return types.Refs{Tag: ref}
	}
	return types.Refs{}
}

// HasTagJobs reports whether some job of the file runs for tags.
func (f *File) HasTagJobs() bool {
	return slices.ContainsFunc(f.Jobs, func(j *Job) bool { return j.Tags != nil })
}

// JobsForTag returns the jobs that a new tag starts.
func (f *File) JobsForTag(tag types.Ref) []*Job {
	return slices.DeleteFunc(slices.Clone(f.Jobs), func(j *Job) bool { return !j.RunsForTag(tag) })
}

// DependsOnTarget reports whether the jobs that are tried by default can differ with a change's target.
func (f *File) DependsOnTarget() bool {
	return slices.ContainsFunc(f.Jobs, func(j *Job) bool { return j.Targets != nil && len(j.Targets.Patterns()) > 0 })
}

// HeadOnlyTasksOfOtherHeads returns the head-only tasks that must not run at a head, because the commit gets them
// only from branches that have moved on. The commit belongs to some branches, and is the head of those in headOf.
func (f *File) HeadOnlyTasksOfOtherHeads(onMain bool, branches, headOf []string) (names []types.TaskName) {
	for _, t := range f.Tasks {
		if t.HeadOnly && t.IsWantedOn(onMain, branches...) && !t.IsWantedOn(onMain, headOf...) {
			names = append(names, t.Name)
		}
	}
	return names
}

// IsWantedOn reports whether some job that needs the task Applies to a commit.
func (t *Task) IsWantedOn(onMain bool, branches ...string) bool {
	return slices.ContainsFunc(t.Jobs, func(j *Job) bool { return j.Applies(onMain, branches...) })
}

// BranchAmong chooses the branch for which the task runs at a commit that belongs to several. That is the first one
// for which a job needs the task, or else the first of all. The result is empty if there are no branches.
func (t *Task) BranchAmong(onMain bool, branches []string) string {
	for i, name := range branches {
		if t.IsWantedOn(onMain && i == 0, name) {
			return name
		}
	}
	if len(branches) == 0 {
		return ""
	}
	return branches[0]
}
