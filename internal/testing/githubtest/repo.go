package githubtest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// These are the name of a Repo, and the token of Bot there.
const (
	Name  = "team/app"
	Token = "token-of-the-bot"

	forkName = "stranger/app"
	mainRef  = "refs/heads/" + githosttest.Target
)

// Repo is an API with a git repository and pull requests. Its methods do what people would, and are safe for concurrent use.
type Repo struct {
	*API
	// URL is where git fetches and pushes.
	URL string

	git *gittest.Hosted
	// lastEvent is the time of the newest push or comment.
	lastEvent time.Time
	// clockIsHeld gives the next event the same time.
	clockIsHeld bool
	pulls       []*pull
	comments    []*comment
	rules       Rules
	// forkIsPrivate hides the fork's pushes.
	forkIsPrivate bool
}

type pull struct {
	number        githost.Number
	title, branch string
	author        githost.User
	draft, closed bool
	// pushes is oldest first. The last is the head.
	pushes []*gh.RepositoryActivity
	// mergedAs is set once the head has been seen on main. checkedAt is main's head when that was last looked for.
	mergedAs, checkedAt types.CommitID
	reviews             []review
	// timeline holds only the changes of the target.
	timeline []*gh.Timeline
}

func (p *pull) head() types.CommitID { return types.CommitID(p.pushes[len(p.pushes)-1].After) }

type comment struct {
	gh.IssueComment
	pull githost.Number
}

// NewRepo returns a repository whose branch main has one commit with some files.
func NewRepo(t testing.TB, files gittest.Files) *Repo {
	r := &Repo{API: New(Name, Token), git: gittest.NewHosted(t, files)}
	r.URL = r.git.Dir
	r.addPullRoutes()
	r.addReviewRoutes()
	return r
}

func (r *Repo) lock() (unlock func()) {
	r.mutex.Lock()
	return r.mutex.Unlock
}

// tick returns the time of an event. GitHub's times are whole seconds, and each event gets one of its own.
func (r *Repo) tick() *gh.Timestamp {
	if r.clockIsHeld {
		r.clockIsHeld = false
		return &gh.Timestamp{Time: r.lastEvent}
	}
	r.lastEvent = r.lastEvent.Add(time.Second)
	if now := time.Now().UTC().Truncate(time.Second); now.After(r.lastEvent) {
		r.lastEvent = now
	}
	return &gh.Timestamp{Time: r.lastEvent}
}

// Main returns the head of main.
func (r *Repo) Main() types.CommitID {
	defer r.lock()()
	return r.git.At(mainRef)
}

// PushBranch pushes a branch that is one commit ahead of main.
func (r *Repo) PushBranch(name string) types.CommitID {
	defer r.lock()()
	return r.git.Add("refs/heads/"+name, r.git.At(mainRef), "Work on "+name, nil)
}

// OpenChange opens a pull request that adds a file.
func (r *Repo) OpenChange(author githost.User, title string) (githost.Number, types.CommitID) {
	return r.OpenPull(author, title, nil)
}

// OpenPull opens a pull request of one commit for main. That of githosttest.Stranger comes from a fork.
func (r *Repo) OpenPull(author githost.User, title string, files gittest.Files) (githost.Number, types.CommitID) {
	defer r.lock()()
	p := r.addPull(author, title, fmt.Sprint("topic-", len(r.pulls)))
	return p.number, r.notePush(p, r.git.Add(string(githost.PullRef(p.number)), r.git.At(mainRef), title, files))
}

func (r *Repo) addPull(author githost.User, title, branch string) *pull {
	p := &pull{number: githost.Number(len(r.pulls) + 1), title: title, author: author, branch: branch}
	r.pulls = append(r.pulls, p)
	return p
}

func (r *Repo) notePush(p *pull, commit types.CommitID) types.CommitID {
	p.pushes, p.checkedAt = append(p.pushes, &gh.RepositoryActivity{After: string(commit), Timestamp: r.tick(), ActivityType: "push"}), ""
	return commit
}

// Push adds a commit to a pull request.
func (r *Repo) Push(number githost.Number) types.CommitID {
	defer r.lock()()
	p := r.pulls[number-1]
	return r.notePush(p, r.git.Add(string(githost.PullRef(number)), p.head(), "Do more", nil))
}

// Retarget records that a pull request has come to main from another target.
func (r *Repo) Retarget(number githost.Number) {
	defer r.lock()()
	p := r.pulls[number-1]
	p.timeline = append(p.timeline, &gh.Timeline{Event: new("base_ref_changed"), CreatedAt: r.tick()})
}

// HoldClock puts the next push or comment in the same second as the last.
func (r *Repo) HoldClock() {
	defer r.lock()()
	r.clockIsHeld = true
}

// HideFork makes the fork private.
func (r *Repo) HideFork() {
	defer r.lock()()
	r.forkIsPrivate = true
}

// MarkDraft turns a pull request into a draft.
func (r *Repo) MarkDraft(number githost.Number) {
	defer r.lock()()
	r.pulls[number-1].draft = true
}

// Close closes a pull request.
func (r *Repo) Close(number githost.Number) {
	defer r.lock()()
	r.pulls[number-1].closed = true
}

// State says whether a pull request is open, merged or closed.
func (r *Repo) State(number githost.Number) githost.State {
	defer r.lock()()
	p := r.pulls[number-1]
	r.noticeMerge(p)
	switch {
	case p.mergedAs != "":
		return githost.Merged
	case p.closed:
		return githost.Closed
	}
	return githost.Open
}

// Land merges or squashes a pull request with git, and pushes that to main.
func (r *Repo) Land(number githost.Number, squash bool) types.CommitID {
	defer r.lock()()
	return r.git.Land(r.pulls[number-1].head(), map[bool]string{true: "Squash a change"}[squash])
}

// Ask comments "/land" or "/land cancel".
func (r *Repo) Ask(number githost.Number, by githost.User, action githost.Action) {
	r.Say(number, by, map[githost.Action]string{githost.Land: "/land", githost.Cancel: "/land cancel"}[action])
}

// Say writes a comment.
func (r *Repo) Say(number githost.Number, by githost.User, body string) {
	defer r.lock()()
	r.addComment(number, string(by), body)
}

func (r *Repo) addComment(number githost.Number, by, body string) *comment {
	id, now := int64(len(r.comments)+1), r.tick()
	c := &comment{pull: number, IssueComment: gh.IssueComment{
		ID: &id, Body: &body, User: &gh.User{Login: &by}, CreatedAt: now, UpdatedAt: now,
		HTMLURL: new(fmt.Sprintf("https://github.test/%s/pull/%d#issuecomment-%d", Name, number, id)),
	}}
	r.comments = append(r.comments, c)
	return c
}

// EditLastComment replaces the text of the newest comment.
func (r *Repo) EditLastComment(body string) {
	defer r.lock()()
	last := r.comments[len(r.comments)-1]
	last.Body, last.UpdatedAt = &body, r.tick()
}

// Comments returns the comments of Bot and of the App on a pull request.
func (r *Repo) Comments(number githost.Number) (bodies []string) {
	defer r.lock()()
	for _, c := range r.comments {
		if c.pull == number && slices.Contains([]string{Bot, appAccount}, c.User.GetLogin()) {
			bodies = append(bodies, c.GetBody())
		}
	}
	return bodies
}

// CommentHook returns the webhook's request for the newest comment.
func (r *Repo) CommentHook(secret string) (http.Header, []byte) {
	defer r.lock()()
	last := r.comments[len(r.comments)-1]
	return sign(secret, "issue_comment", gh.IssueCommentEvent{
		Action: new("created"), Repo: r.repository(), Sender: last.User, Comment: &last.IssueComment,
		Issue: &gh.Issue{Number: new(int(last.pull)), PullRequestLinks: &gh.PullRequestLinks{}},
	})
}

// RerunHook returns the webhook's request for somebody's press on the button "Re-run" of a check run.
func (r *Repo) RerunHook(secret string, run CheckRun, by githost.User) (http.Header, []byte) {
	defer r.lock()()
	return sign(secret, "check_run", gh.CheckRunEvent{Action: new("rerequested"), Repo: r.repository(), Sender: &gh.User{Login: new(string(by))}, CheckRun: &run})
}

func sign[T any](secret, kind string, event T) (http.Header, []byte) {
	body, signer := assert.Must(json.Marshal(event)), hmac.New(sha256.New, []byte(secret))
	signer.Write(body)
	return http.Header{
		"Content-Type": {"application/json"}, "X-Github-Event": {kind}, "X-Hub-Signature-256": {"sha256=" + hex.EncodeToString(signer.Sum(nil))},
	}, body
}
