package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/types"
)

const (
	pushTimeout = 10 * time.Minute
	// maxRefusalBytes bounds what is kept of a host's words.
	maxRefusalBytes = 1000
	// peeled ends the name under which a listing gives the commit of an annotated tag, right after the tag itself.
	peeled = "^{}"
)

// Update moves one ref of the origin.
type Update struct {
	// Ref is a full name, such as refs/heads/main.
	Ref types.Ref
	// From is where the ref must still be. If it is empty, the ref must not exist.
	From types.CommitID
	// To is the ref's new commit. If it is empty, the ref is deleted.
	To types.CommitID
	// MayRewind allows a To that does not descend from From, which a host sees as a force push.
	MayRewind bool
}

// PushOutcome says what became of an Update.
type PushOutcome string

// These are the outcomes of a push.
const (
	// Pushed means that the ref is at To. It may have been there before.
	Pushed PushOutcome = "pushed"
	// RefMoved means that the ref was not at From, and that this push has changed nothing. An earlier push of the same
	// Update may still have worked, if others have built on it since.
	RefMoved PushOutcome = "moved"
	// PushRefused means that the origin answers, but does not take this push, or lacks its files in Git LFS.
	PushRefused PushOutcome = "refused"
	// PushUnknown means that there was no answer, so the push may or may not have worked. RemoteRef tells later.
	PushUnknown PushOutcome = "unknown"
)

// PushResult is the answer to a push.
type PushResult struct {
	Outcome PushOutcome
	// Message holds the words of the host or of git, on one line and without credentials, unless the push has worked.
	Message string
	// TakesNone is set if the origin has refused before it saw any commit, so that it would refuse every push.
	TakesNone bool
}

// RemoteRef asks the origin where a ref points, given its full name. It returns "" if there is no such ref.
func (o Origin) RemoteRef(ctx context.Context, ref types.Ref) (types.CommitID, error) {
	if err := checkFullRef(ref); err != nil {
		return "", err
	}
	args := []string{"--", o.address, string(ref)}
	if strings.HasPrefix(string(ref), "refs/heads/") {
		args = append([]string{"--heads"}, args...) // the origin then leaves out the refs of all its pull requests
	}
	listing, err := o.lsRemote(ctx, args...)
	if err != nil {
		return "", fmt.Errorf("read %s of %s: %w", ref, o.URL(), err)
	}
	// Git also lists the refs whose names only end in the one that was asked for.
	for line := range strings.SplitSeq(listing, "\n") {
		if id, name, _ := strings.Cut(line, "\t"); name == string(ref) {
			return types.CommitID(id), nil
		}
	}
	return "", nil
}

// RemoteRefs asks the origin for the commits that some refs point to, in one call. A ref that it lacks is left out.
func (o Origin) RemoteRefs(ctx context.Context, refs []types.Ref) (map[types.Ref]types.CommitID, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	// The origin leaves out the refs of all its pull requests if it is asked only for branches.
	options, patterns := []string{"--heads"}, []string{}
	for _, ref := range refs {
		if err := checkFullRef(ref); err != nil {
			return nil, err
		}
		patterns = append(patterns, string(ref))
		if !strings.HasPrefix(string(ref), "refs/heads/") {
			options, patterns = nil, append(patterns, string(ref)+peeled)
		}
	}
	listing, err := o.lsRemote(ctx, slices.Concat(options, []string{"--", o.address}, patterns)...)
	if err != nil {
		return nil, fmt.Errorf("read the refs of %s: %w", o.URL(), err)
	}
	found := map[types.Ref]types.CommitID{}
	for line := range strings.SplitSeq(listing, "\n") {
		id, name, _ := strings.Cut(line, "\t")
		if ref := types.Ref(strings.TrimSuffix(name, peeled)); slices.Contains(refs, ref) {
			found[ref] = types.CommitID(id)
		}
	}
	return found, nil
}

// DefaultBranch asks the origin which branch its HEAD names, and where that is. Either may be empty.
func (o Origin) DefaultBranch(ctx context.Context) (ref types.Ref, commit types.CommitID, _ error) {
	listing, err := o.lsRemote(ctx, "--symref", "--", o.address, "HEAD")
	if err != nil {
		return "", "", fmt.Errorf("read HEAD of %s: %w", o.URL(), err)
	}
	for line := range strings.SplitSeq(listing, "\n") {
		value, name, _ := strings.Cut(line, "\t")
		if name != "HEAD" {
			continue
		}
		if target, isSymbolic := strings.CutPrefix(value, "ref: "); isSymbolic {
			ref = types.Ref(target)
		} else {
			commit = types.CommitID(value)
		}
	}
	return ref, commit, nil
}

func checkFullRef(ref types.Ref) error {
	if !strings.HasPrefix(string(ref), "refs/") || !ValidRef(string(ref)) {
		return fmt.Errorf("%q is not the full name of a ref", ref)
	}
	return nil
}

// Push sets a ref of the origin to a commit, but only if the ref is still where the caller expects it. The origin
// makes that comparison while it holds the ref's lock, so nobody's push is ever overwritten. It is safe to repeat a
// push. The mirror learns of the ref's new value at its next Sync.
//
// An error means that nothing was sent, because the update is wrong or the mirror cannot get its commits.
func (m *Mirror) Push(ctx context.Context, update Update) (PushResult, error) {
	if err := m.checkUpdate(ctx, update); err != nil {
		return PushResult{}, fmt.Errorf("push to %s of %s: %w", update.Ref, m.URL(), err)
	}
	if update.To != "" {
		objection, err := m.lfsObjection(ctx, update)
		if err != nil {
			return PushResult{}, fmt.Errorf("see whether %s has the files in Git LFS: %w", m.URL(), err)
		}
		if objection != "" {
			return PushResult{Outcome: PushRefused, Message: objection}, nil
		}
	}
	status, err := m.runPush(ctx, update)
	if err == nil {
		return PushResult{Outcome: Pushed}, nil
	}
	result := PushResult{Outcome: PushUnknown, Message: refusalWords(status, err)}
	rejected := strings.HasPrefix(status, "[rejected]") || strings.HasPrefix(status, "[remote rejected]")
	now, readErr := m.RemoteRef(ctx, update.Ref)
	switch {
	case readErr == nil && now == update.To:
		return PushResult{Outcome: Pushed}, nil
	case strings.HasPrefix(status, "[rejected] (stale info)"):
		result.Outcome = RefMoved
	case rejected && readErr == nil && now != update.From:
		result.Outcome = RefMoved // another push has won the ref's lock
	case rejected:
		result.Outcome = PushRefused
	case readErr == nil && now == update.From:
		// A host turns away a user who may only read before any ref is named, which looks like a lost connection.
		// But then it also turns away a push that sends nothing.
		if _, err := m.runPush(ctx, update, "--dry-run"); err != nil && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
			result.Outcome, result.TakesNone = PushRefused, true
		}
	}
	return result, nil
}

func (m *Mirror) checkUpdate(ctx context.Context, update Update) error {
	if err := checkFullRef(update.Ref); err != nil {
		return err
	}
	if update.From != "" && !objectName.MatchString(string(update.From)) {
		return fmt.Errorf("%q is not the full hash of a commit", update.From)
	}
	if update.To == "" {
		return nil
	}
	if err := m.obtain(ctx, update.To); err != nil || update.From == "" || update.MayRewind {
		return err
	}
	descends, err := m.IsAncestor(ctx, update.From, update.To)
	if err == nil && !descends {
		return fmt.Errorf("%s does not descend from %s", update.To.Short(), update.From.Short())
	}
	return err
}

// runPush returns git's summary for the ref, such as "[remote rejected] (hook declined)", or "" if it gave none.
func (m *Mirror) runPush(ctx context.Context, update Update, options ...string) (status string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	// Despite its name, "--force-with-lease" tells the host nothing but the old and the new commit, as any push does.
	args := []string{
		"push", "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no",
		"--force-with-lease=" + string(update.Ref) + ":" + string(update.From),
	}
	if m.updatesWorkTree(ctx) {
		args = append(args, "--receive-pack=git -c receive.denyCurrentBranch=updateInstead receive-pack")
	}
	args = append(append(args, options...), "--", m.address, string(update.To)+":"+string(update.Ref))
	var out strings.Builder
	err := m.login.in(m.git).withVariables("LC_ALL=C").pipe(ctx, nil, &out, args...)
	for line := range strings.SplitSeq(out.String(), "\n") {
		if fields := strings.SplitN(line, "\t", 3); len(fields) == 3 {
			status = fields[2]
		}
	}
	return status, err
}

// updatesWorkTree reports whether the origin is a working copy on this machine that does not say how to treat a push
// to the branch which is checked out. By default git refuses that. We have it update the files along with the branch,
// which it does only if none of them has been edited.
func (m *Mirror) updatesWorkTree(ctx context.Context) bool {
	if !m.Local {
		return false
	}
	_, err := gitIn(m.address).run(ctx, "config", "--get", "receive.denyCurrentBranch")
	return answeredNo(err)
}

// refusalWords joins what the host has printed with git's summary.
func refusalWords(status string, err error) string {
	words := err.Error()
	if failure, is := errors.AsType[*gitError](err); is && status != "" {
		words, _, _ = strings.Cut(failure.message, "error: failed to push some refs")
	}
	words = oneLine(strings.ReplaceAll(words, "remote: ", ""))
	if len(words) > maxRefusalBytes {
		words = strings.ToValidUTF8(words[:maxRefusalBytes], "") + "…"
	}
	summary := oneLine(WithoutCredentials(status[:min(len(status), maxRefusalBytes)]))
	return strings.TrimSpace(words + " " + summary)
}
