package rpc

import (
	"cmp"
	"context"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/testreader"
	"github.com/scheduler/scheduler/types"
)

const (
	defaultTestLimit = 20
	// maxTestNameBytes is a little more than the length to which a report's names are shortened.
	maxTestNameBytes = 1100
)

// histories finds the suites and the tests that requests name.
type histories struct {
	repos *repos
	cache *testreader.Cache
}

// suiteTest is one test of one suite.
type suiteTest struct {
	suite *testreader.RankedSuite
	name  types.TestName
}

// suites returns the suites that the fields "repo" and "task" of a request select. An empty field selects all, and the
// name of a shard selects its suite.
func (h *histories) suites(ctx context.Context, repoName, task string) (found []*testreader.RankedSuite, _ error) {
	watchers, err := h.repos.matching(repoName)
	if err != nil {
		return nil, err
	}
	selects := spec.Selector(string(spec.SuiteOf(types.TaskName(task))))
	for _, w := range watchers {
		suites, err := h.cache.Suites(ctx, w.Name)
		if err != nil {
			return nil, err
		}
		for _, suite := range suites {
			if task == "" || selects(string(suite.Name)) {
				found = append(found, suite)
			}
		}
	}
	return found, nil
}

// find returns the tests of those suites that a text selects.
func (h *histories) find(ctx context.Context, repoName, task, text string) (found []suiteTest, _ error) {
	suites, err := h.suites(ctx, repoName, task)
	for _, suite := range suites {
		for _, name := range suite.Select(text) {
			found = append(found, suiteTest{suite, name})
		}
	}
	return found, err
}

func checkTestName(name string) error {
	if strings.TrimSpace(name) == "" {
		return invalid("the name of a test is needed")
	}
	return checkText("a test's name", name, maxTestNameBytes)
}

// testLimit reads the field "limit" of a request.
func testLimit(limit int32) (int, error) {
	if limit < 0 || limit > maxPageSize {
		return 0, invalid("limit must be from 1 to %d", maxPageSize)
	}
	return cmp.Or(int(limit), defaultTestLimit), nil
}
