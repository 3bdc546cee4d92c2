package giteatest

import (
	"slices"
	"strings"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// Bot is the account as which the service acts. It administers each repository, but not the server.
const Bot = "bot"

// AddTeam creates Bot and the users of githosttest.
func (s *Server) AddTeam(t testing.TB) {
	s.AddUsers(t, Bot, string(githosttest.Writer), string(githosttest.Reviewer), string(githosttest.Stranger))
}

// NewBotToken returns a token of Bot with just the scopes that the manual asks for.
func (s *Server) NewBotToken(t testing.TB) string {
	return s.NewToken(t, Bot, "write:repository", "write:issue", "read:user")
}

// Repo is a public repository, and does there what people would. Each method returns once Gitea shows its effect.
type Repo struct {
	*Server
	t testing.TB
	// Name is the repository's name, without its owner, who is Admin.
	Name string
	// Work is a working copy.
	Work *gittest.Repo
	// forks holds the users who have forked the repository.
	forks []githost.User
	pulls map[githost.Number]source
}

// source is where a pull request comes from.
type source struct {
	author        githost.User
	owner, branch string
}

// NewRepo creates a repository whose branch main has one commit with some files. AddTeam must have been called.
func (s *Server) NewRepo(t testing.TB, files gittest.Files) *Repo {
	r := &Repo{Server: s, t: t, Name: s.newName("app"), Work: gittest.New(t), pulls: map[githost.Number]source{}}
	admin := s.As(Admin)
	must(admin.CreateRepo(sdk.CreateRepoOption{Name: r.Name, DefaultBranch: githosttest.Target}))
	for name, mode := range map[githost.User]sdk.AccessMode{Bot: sdk.AccessModeAdmin, githosttest.Writer: sdk.AccessModeWrite, githosttest.Reviewer: sdk.AccessModeWrite} {
		assert.Must(admin.AddCollaborator(Admin, r.Name, string(name), sdk.AddCollaboratorOption{Permission: &mode}))
	}
	r.Work.Commit("Begin", files)
	r.push(Bot, Admin, githosttest.Target)
	proctest.Eventually(t, "Gitea has seen the first commit", func() bool { return !must(admin.GetRepo(Admin, r.Name)).Empty })
	return r
}

// FullName is "owner/name".
func (r *Repo) FullName() string { return Admin + "/" + r.Name }

// GitURL returns the repository's URL with the credentials of a user.
func (r *Repo) GitURL(as string) string { return r.gitURL(as, Admin) }

func (r *Repo) gitURL(as, owner string) string {
	return strings.Replace(r.URL, "://", "://"+as+":"+r.tokens[as]+"@", 1) + "/" + owner + "/" + r.Name + ".git"
}

// push pushes the commit that is checked out.
func (r *Repo) push(as githost.User, owner, branch string) types.CommitID {
	r.Work.Git("push", "--quiet", "--force", r.gitURL(string(as), owner), "HEAD:refs/heads/"+branch)
	return r.Work.Head()
}

// CheckOut checks out a ref as it is at Gitea, and returns its commit.
func (r *Repo) CheckOut(ref string) types.CommitID {
	r.Work.Git("fetch", "--quiet", r.GitURL(Admin), ref)
	r.Work.Git("checkout", "--quiet", "--detach", "FETCH_HEAD")
	return r.Work.Head()
}

// AllowManualMerge sets whether a pull request can be marked as merged.
func (r *Repo) AllowManualMerge(allow bool) {
	must(r.As(Admin).EditRepo(Admin, r.Name, sdk.EditRepoOption{HasPullRequests: new(true), AllowManualMerge: &allow}))
}

// RequireApproval protects main: it requires one approval, and only Bot may push.
func (r *Repo) RequireApproval() {
	must(r.As(Admin).CreateBranchProtection(Admin, r.Name, sdk.CreateBranchProtectionOption{
		RuleName: githosttest.Target, RequiredApprovals: 1, EnablePush: true, EnablePushWhitelist: true, PushWhitelistUsernames: []string{Bot},
	}))
}

// AddWebhook has Gitea send all events of pushes and pull requests to a URL.
func (r *Repo) AddWebhook(url, secret string) {
	must(r.As(Admin).CreateRepoHook(Admin, r.Name, sdk.CreateHookOption{
		Type: sdk.HookTypeGitea, Active: true, Config: map[string]string{"url": url, "content_type": "json", "secret": secret},
		Events: []string{"push", "pull_request", "issue_comment"},
	}))
}

// PushBranch pushes a branch that is one commit ahead of main.
func (r *Repo) PushBranch(name string) types.CommitID {
	r.CheckOut(githosttest.Target)
	r.Work.Commit("Work on "+name, gittest.Files{r.newName("file"): name})
	return r.push(githosttest.Writer, Admin, name)
}

// OpenChange opens a pull request that adds a file.
func (r *Repo) OpenChange(author githost.User, title string) (githost.Number, types.CommitID) {
	return r.OpenPull(author, title, gittest.Files{r.newName("file"): title})
}

// OpenPull opens a pull request of one commit for main. That of githosttest.Stranger comes from a fork.
func (r *Repo) OpenPull(author githost.User, title string, files gittest.Files) (githost.Number, types.CommitID) {
	from, client := source{author, Admin, r.newName("branch")}, r.As(string(author))
	if author == githosttest.Stranger {
		from.owner = string(author)
		if !slices.Contains(r.forks, author) {
			must(client.CreateFork(Admin, r.Name, sdk.CreateForkOption{}))
			r.forks = append(r.forks, author)
		}
	}
	r.CheckOut(githosttest.Target)
	r.Work.Commit(title, files)
	head := r.push(author, from.owner, from.branch)
	pull := must(client.CreatePullRequest(Admin, r.Name, sdk.CreatePullRequestOption{Head: from.owner + ":" + from.branch, Base: githosttest.Target, Title: title}))
	r.pulls[githost.Number(pull.Index)] = from
	return githost.Number(pull.Index), head
}

// Push adds a commit to a pull request.
func (r *Repo) Push(number githost.Number) types.CommitID {
	r.CheckOut(string(githost.PullRef(number)))
	r.Work.Commit("Do more", gittest.Files{r.newName("file"): ""})
	return r.pushPull(number)
}

// Amend replaces the last commit of a pull request, by a forced push.
func (r *Repo) Amend(number githost.Number) types.CommitID {
	r.CheckOut(string(githost.PullRef(number)))
	r.Work.Git("commit", "--quiet", "--amend", "--message", r.newName("Version "))
	return r.pushPull(number)
}

func (r *Repo) pushPull(number githost.Number) types.CommitID {
	from := r.pulls[number]
	head := r.push(from.author, from.owner, from.branch)
	proctest.Eventually(r.t, "the timeline shows the push", func() bool {
		// The library fails on an event about a label, but decodes the rest.
		events, _, _ := r.As(Admin).ListIssueTimeline(Admin, r.Name, int64(number), sdk.ListIssueCommentOptions{})
		for page, more := 2, events; len(more) > 0; page++ {
			more, _, _ = r.As(Admin).ListIssueTimeline(Admin, r.Name, int64(number), sdk.ListIssueCommentOptions{ListOptions: sdk.ListOptions{Page: page}})
			events = append(events, more...)
		}
		return slices.ContainsFunc(events, func(e *sdk.TimelineComment) bool { return strings.Contains(e.Body, string(head)) })
	})
	return head
}

// Pull reads a pull request.
func (r *Repo) Pull(number githost.Number) *sdk.PullRequest {
	return must(r.As(Admin).GetPullRequest(Admin, r.Name, int64(number)))
}

// Retarget gives a pull request another target, and then main again.
func (r *Repo) Retarget(number githost.Number) {
	other := r.newName("target")
	r.PushBranch(other)
	for _, base := range []string{other, githosttest.Target} {
		proctest.Eventually(r.t, "Gitea takes the target "+base, func() bool {
			_, _, err := r.As(Admin).EditPullRequest(Admin, r.Name, int64(number), sdk.EditPullRequestOption{Base: base})
			return err == nil
		})
	}
}

// MarkDraft marks a pull request as a work in progress.
func (r *Repo) MarkDraft(number githost.Number) {
	must(r.As(Admin).EditPullRequest(Admin, r.Name, int64(number), sdk.EditPullRequestOption{Title: "WIP: " + r.Pull(number).Title}))
}

// Close closes a pull request.
func (r *Repo) Close(number githost.Number) {
	must(r.As(Admin).EditPullRequest(Admin, r.Name, int64(number), sdk.EditPullRequestOption{State: new(sdk.StateClosed)}))
}

// Land merges or squashes a pull request with git, and pushes that to main.
func (r *Repo) Land(number githost.Number, squash bool) types.CommitID {
	head := r.CheckOut(string(githost.PullRef(number)))
	r.CheckOut(githosttest.Target)
	if squash {
		r.Work.Git("merge", "--quiet", "--squash", string(head))
		r.Work.Commit("Squash a change", nil)
	} else {
		r.Work.Git("merge", "--quiet", "--no-ff", "--message", "Merge a change", string(head))
	}
	return r.push(Bot, Admin, githosttest.Target)
}

// Approve approves a pull request's head.
func (r *Repo) Approve(number githost.Number, by githost.User) {
	r.Review(number, by, sdk.ReviewStateApproved)
}

// Review reviews a pull request's head.
func (r *Repo) Review(number githost.Number, by githost.User, state sdk.ReviewStateType) {
	must(r.As(string(by)).CreatePullReview(Admin, r.Name, int64(number), sdk.CreatePullReviewOptions{State: state, Body: "I have read it."}))
}

// Ask comments "/land" or "/land cancel".
func (r *Repo) Ask(number githost.Number, by githost.User, action githost.Action) {
	r.Say(number, by, map[githost.Action]string{githost.Land: "/land", githost.Cancel: "/land cancel"}[action])
}

// Say writes a comment.
func (r *Repo) Say(number githost.Number, by githost.User, body string) {
	must(r.As(string(by)).CreateIssueComment(Admin, r.Name, int64(number), sdk.CreateIssueCommentOption{Body: body}))
}

// Comments returns Bot's comments on a pull request.
func (r *Repo) Comments(number githost.Number) (bodies []string) {
	for _, comment := range must(r.As(Admin).ListIssueComments(Admin, r.Name, int64(number), sdk.ListIssueCommentOptions{})) {
		if comment.Poster.UserName == Bot {
			bodies = append(bodies, comment.Body)
		}
	}
	return bodies
}

// Status returns the newest status with a context on a commit, or the zero value.
func (r *Repo) Status(commit types.CommitID, context string) (status githost.Status) {
	var newest int64
	for page := 1; ; page++ {
		statuses := must(r.As(Admin).ListStatuses(Admin, r.Name, string(commit), sdk.ListStatusesOption{ListOptions: sdk.ListOptions{Page: page}}))
		if len(statuses) == 0 {
			return status
		}
		for _, s := range statuses {
			if s.Context == context && s.ID > newest {
				newest, status = s.ID, githost.Status{State: githost.StatusState(s.State), Description: s.Description, URL: s.TargetURL}
			}
		}
	}
}
