package hostbridge

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// maxFailedTests is how many tests go with a status.
const maxFailedTests = 50

// FailedTests returns the tests that failed in the newest attempt of each task of a run. They only adorn a status, so
// whatever cannot be read is left out.
func (b *Bridge) FailedTests(ctx context.Context, state types.RepoState) (tests []githost.FailedTest) {
	attempts, _ := b.options.DB.Tasks(ctx, db.TaskQuery{Repo: state.Repo, Commits: []types.CommitID{state.Commit}})
	newest := map[types.TaskName]*types.Task{}
	for _, attempt := range attempts {
		last := newest[attempt.Name]
		if attempt.RepoState == state && attempt.Status.Done() && (last == nil || attempt.Created.After(last.Created)) {
			newest[attempt.Name] = attempt
		}
	}
	for _, name := range slices.Sorted(maps.Keys(newest)) {
		if newest[name].Status == types.TaskFailure {
			tests = append(tests, b.testsOf(ctx, newest[name], nil, maxFailedTests-len(tests))...)
		}
	}
	return tests
}

func (b *Bridge) testsOfAttempt(ctx context.Context, id types.TaskID, only []types.TestName) []githost.FailedTest {
	if id == "" {
		return nil
	}
	attempts, _ := b.options.DB.Tasks(ctx, db.TaskQuery{ID: id})
	if len(attempts) == 0 {
		return nil
	}
	return b.testsOf(ctx, attempts[0], only, maxFailedTests)
}

// testsOf returns an attempt's failed tests that are not muted, or only some of them, and its errors outside any test.
func (b *Bridge) testsOf(ctx context.Context, attempt *types.Task, only []types.TestName, limit int) (tests []githost.FailedTest) {
	if attempt.Tests == nil || limit <= 0 {
		return nil
	}
	results, _ := teststore.New(b.options.DB).Load(ctx, attempt)
	for _, c := range results.Cases {
		wanted := c.Status == testresult.Failed && !slices.Contains(attempt.Tests.Muted, c.Name) && (len(only) == 0 || slices.Contains(only, c.Name))
		if wanted && len(tests) < limit {
			file, line := locate(c, func(file string) bool { return b.options.HasFile(ctx, attempt.Commit, file) })
			tests = append(tests, githost.FailedTest{Task: attempt.Name, Name: c.Name, Message: c.Message, Path: file, Line: line})
		}
	}
	for _, e := range results.Errors {
		if len(only) == 0 && len(tests) < limit {
			tests = append(tests, githost.FailedTest{Task: attempt.Name, Name: types.TestName(e.Name), Message: e.Message})
		}
	}
	return tests
}

// placePattern finds a place such as "add_test.go:12" in a message.
var placePattern = regexp.MustCompile(`([\w./-]+\.\w+):(\d{1,7})\b`)

// locate returns the file of the repository in which a test has failed, or "", and the line if the message tells it.
func locate(c testresult.Case, exists func(file string) bool) (file string, line int) {
	const maxPlaces, maxFolders = 5, 8
	named := ""
	for _, place := range placePattern.FindAllStringSubmatch(c.Message, maxPlaces) {
		if c.File == "" || path.Base(place[1]) == path.Base(c.File) {
			named = place[1]
			line, _ = strconv.Atoi(place[2]) // the pattern allows only a few digits
			break
		}
	}
	file = cmp.Or(c.File, named)
	if file == "" {
		return "", 0
	}
	// Go names a file without its folder, which is the end of the package's path. Other runners give the path on the
	// machine that ran them. Either way, some end of the whole is the path in the repository.
	if group, _, grouped := strings.Cut(string(c.Name), testresult.GroupSeparator); grouped && c.File == "" && !strings.Contains(file, "/") {
		file = group + "/" + file
	}
	parts := strings.Split(path.Clean(file), "/")
	for start := max(len(parts)-maxFolders, 0); start < len(parts); start++ {
		if end := strings.Join(parts[start:], "/"); fs.ValidPath(end) && exists(end) {
			return end, line
		}
	}
	return "", 0
}
