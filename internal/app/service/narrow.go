package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// maxNamesListed bounds the tasks that an error offers in place of a wrong name.
const maxNamesListed = 20

// TestWorkingCopy has the service test the working tree's files, as a commit on top of HEAD, and returns that commit. It
// returns "" if there are no uncommitted changes. Call it before anything reads the repository.
func (s *Service) TestWorkingCopy(ctx context.Context) (types.CommitID, error) {
	watchers := s.Watchers()
	if len(watchers) > 1 {
		return "", errors.New("--working-copy needs one repository; name it with --repo")
	}
	commit, err := watchers[0].FollowWorkingCopy(ctx, s.Dir.Root())
	if err != nil {
		return "", fmt.Errorf("--working-copy: %w", err)
	}
	return commit, nil
}

// RunOnly has the service run just the tasks that some texts select, with their dependencies. It returns an error for
// a text that selects no task of any head. Call it after TestWorkingCopy, and before CheckRepos.
func (s *Service) RunOnly(ctx context.Context, texts []string) error {
	var files []*spec.File
	for _, w := range s.Watchers() {
		w.KeepOnly(texts)
		snapshot, err := w.Poll(ctx)
		if err != nil {
			return err
		}
		for _, use := range snapshot.Uses() {
			if use.AtHead && use.File != nil {
				files = append(files, use.Whole())
			}
		}
	}
	for _, text := range texts {
		// If no head has a usable tasks file, that is the error to report, and not the name.
		if len(files) > 0 && !slices.ContainsFunc(files, func(f *spec.File) bool { return len(f.Select(text)) > 0 }) {
			return fmt.Errorf("--only: there is no task %q%s", text, adviceOnTaskName(text, files))
		}
	}
	return nil
}

// adviceOnTaskName says what the user may have meant by a text that selects no task.
func adviceOnTaskName(text string, files []*spec.File) string {
	wantedBase, _ := spec.SplitVariant(text)
	bases := map[string]bool{}
	var variants []string
	for _, f := range files {
		if job := f.Job(types.JobName(text)); job != nil {
			return fmt.Sprintf("; that is a job, with the tasks %q", job.TaskNames[:min(len(job.TaskNames), maxNamesListed)])
		}
		for _, t := range f.Tasks {
			base, _ := spec.SplitVariant(string(t.Name))
			bases[base] = true
			if base == wantedBase {
				variants = append(variants, string(t.Name))
			}
		}
	}
	if len(variants) > 0 {
		return "; there are " + joinFirstNames(variants)
	}
	if hint := new(document.Reader).Suggest(wantedBase, maps.Keys(bases)); hint != "" || len(bases) == 0 {
		return hint
	}
	return "; there are " + joinFirstNames(slices.Sorted(maps.Keys(bases)))
}

func joinFirstNames(names []string) string {
	if len(names) > maxNamesListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamesListed], ", "), len(names)-maxNamesListed)
	}
	return strings.Join(names, ", ")
}
