package prepare

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

// script runs the command in the checkout. Inputs never hold git's own files, so those are not kept.
const script = `(cd "./$1" && exec sh -c "$2") && find . -name .git -prune -exec rm -rf {} +`

// findOrRun returns a commit's prepared tree. The digest is kept in a file, so the command is not run
// again, even after a restart, as long as it is the same and the content store has the whole tree.
func (s *Source) findOrRun(ctx context.Context, commit types.CommitID) (types.Digest, error) {
	request, err := s.request(ctx, commit)
	if err != nil {
		return types.Digest{}, err
	}
	log := filepath.Join(s.dir, "logs", string(commit)+".log")
	digestFile := filepath.Join(s.dir, "trees", fmt.Sprintf("%s-%.8x", commit, sha256.Sum256(fmt.Appendf(nil, "%q %q", request.Command, request.Outputs))))
	if text, err := os.ReadFile(digestFile); err == nil {
		if tree, err := types.ParseDigest(string(text)); err == nil && s.store.Complete(tree) {
			_ = os.Chtimes(digestFile, time.Time{}, time.Now()) // If this fails, the file is swept a little early.
			return tree, nil
		}
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(log), 0o700), os.MkdirAll(filepath.Dir(digestFile), 0o700)); err != nil {
		return types.Digest{}, err
	}
	var tree types.Digest
	err = s.retries.Do(ctx, func() (err error) {
		tree, err = s.run(ctx, request, log)
		return err
	}, func(err error, wait time.Duration) {
		s.log.Warn("cannot prepare a commit", "commit", commit, "error", err, "retry_in", wait.Round(time.Millisecond))
	})
	if ctx.Err() != nil {
		return tree, ctx.Err()
	}
	if err != nil {
		s.log.Error("cannot prepare a commit; its tasks fail for now", "commit", commit, "error", err, "retry_in", failureRetryDelay)
		return tree, retry.PermanentFor(err, failureRetryDelay)
	}
	if tree.IsEmpty() {
		tree, err = s.store.PutFolder(nil)
		if err != nil {
			return tree, err
		}
	}
	return tree, os.WriteFile(digestFile, []byte(tree.String()), 0o600)
}

// request returns the command as a task, whose outputs are all the files that the commit's tasks can select.
func (s *Source) request(ctx context.Context, commit types.CommitID) (*types.TaskRequest, error) {
	file, err := s.TasksAt(ctx, commit)
	if file == nil {
		return nil, cmp.Or(err, errors.New("it has no tasks"))
	}
	var places []string
	for _, t := range file.Tasks {
		places = append(places, s.workspace(types.Digest{}).EnclosingPaths(t.Inputs)...)
	}
	return &types.TaskRequest{
		Command:     []string{"sh", "-c", script, "sh", s.CheckoutName(), s.command.Script},
		Checkout:    &types.RepoState{Repo: s.Name, Commit: commit},
		Environment: map[string]string{"SCHEDULER_REPO": s.URL(), "SCHEDULER_REVISION": string(commit)},
		Caches:      []types.Cache{{Name: "prepare", Env: "SCHEDULER_CACHE"}},
		Outputs:     outermost(places),
		Timeout:     cmp.Or(s.command.Timeout, time.Hour),
	}, nil
}

// outermost leaves out the paths that lie inside another, so that no file is read twice.
func outermost(places []string) (kept []string) {
	slices.Sort(places)
	if slices.Contains(places, ".") {
		return []string{"."}
	}
	for _, place := range slices.Compact(places) {
		if !slices.ContainsFunc(kept, func(outer string) bool { return strings.HasPrefix(place, outer+"/") }) {
			kept = append(kept, place)
		}
	}
	return kept
}

func (s *Source) run(ctx context.Context, request *types.TaskRequest, log string) (types.Digest, error) {
	if err := s.commandLock.lock(ctx, request.Checkout.Commit); err != nil {
		return types.Digest{}, err
	}
	defer s.commandLock.unlock()
	runner, err := s.openWorker()
	if err != nil {
		return types.Digest{}, err
	}
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		return types.Digest{}, err
	}
	s.log.Info("preparing a commit", "commit", request.Checkout.Commit, "log", log)
	result := runner.Run(ctx, request, log, nil)
	if result.Status == types.TaskSuccess {
		return result.Outputs, nil
	}
	cause := cmp.Or(result.Detail, fmt.Sprint("exit code ", result.ExitCode))
	if last := lastLine(log); len(last) > 0 {
		return types.Digest{}, fmt.Errorf("the prepare command failed (%s), last printing %q; see %s", cause, last, log)
	}
	return types.Digest{}, fmt.Errorf("the prepare command failed (%s), and printed nothing", cause)
}

// lastLine returns the end of the last line of a file that is not blank.
func lastLine(path string) []byte {
	const maxBytes = 200
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-maxBytes, io.SeekEnd) // A shorter file is read from its start.
	end, _ := io.ReadAll(file)              // After an error, what was read will do.
	end = bytes.TrimSpace(end)
	return end[bytes.LastIndexByte(end, '\n')+1:]
}
