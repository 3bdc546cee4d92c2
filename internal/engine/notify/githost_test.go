package notify

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/github"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/githubtest"
	"github.com/scheduler/scheduler/types"
)

// onGitHub puts the repository "r" on a GitHub that a transport plays.
func onGitHub(transport http.RoundTripper, readToken func() (string, error), log *slog.Logger) map[types.Repo]Host {
	host := assert.Must(github.New(github.Options{
		APIURL: "https://github.test", Repository: "o/r", Token: assert.Must(githost.NewTokenSource(readToken)), Log: log, Transport: transport,
	}))
	return map[types.Repo]Host{"r": {Host: host, Context: "ci"}}
}

// gitHubFixture is an outbox whose statuses go to a handler.
type gitHubFixture struct {
	*fixture
	// tokenFile stands for the file that holds the token. It cannot be read while it is empty.
	tokenFile string
	log       strings.Builder
	abandoned int
}

func gitHubStory(t *testing.T, handler http.Handler, test func(*testing.T, *gitHubFixture)) {
	story(t, func(t *testing.T, base *fixture) {
		f := &gitHubFixture{fixture: base, tokenFile: "t"}
		readToken := func() (string, error) {
			if f.tokenFile == "" {
				return "", errors.New("the file is empty")
			}
			return f.tokenFile, nil
		}
		log := slog.New(slog.NewTextHandler(&f.log, nil))
		f.Outbox = New(Options{
			Hosts: onGitHub(githubtest.Transport{Handler: handler}, readToken, log), DB: f.DB, Log: log, OnAbandoned: func() { f.abandoned++ },
		})
		test(t, f)
	})
}

func TestStatusesFollowARenamedRepository(t *testing.T) {
	api := githubtest.New("o/r", "t")
	api.Rename("other/name")
	gitHubStory(t, api, func(t *testing.T, f *gitHubFixture) {
		f.queue(t, f.status(1, types.JobSuccess), f.status(2, types.JobFailure))
		assert.Equal(t, "notices left", f.runFor(t, time.Minute), 0)
		assert.Equal(t, "statuses", []string{api.Status("1", "ci").State, api.Status("2", "ci").State}, []string{"success", "failure"})
		assert.Equal(t, "warnings", strings.Count(f.log.String(), "renamed"), 1)
	})
}

func TestARedirectNeverTakesTheTokenElsewhere(t *testing.T) {
	for location, wantCalls := range map[string]int{
		"https://other.test/x": 1, "//other.test/x": 1, "http://github.test/x": 1, "https://github.test:8443/x": 1,
		"https://sub.github.test/x": 1, "https://github.test@other.test/x": 1, "https://github.test.other.test/x": 1,
		"/in/a/circle": 4,
	} {
		for _, code := range []int{http.StatusMovedPermanently, http.StatusTemporaryRedirect} {
			calls := map[string]int{}
			gitHubStory(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				calls[r.Method+" "+r.URL.Scheme+"://"+r.URL.Host]++
				w.Header().Set("Location", location)
				w.WriteHeader(code)
			}), func(t *testing.T, f *gitHubFixture) {
				f.queue(t, f.status(1, types.JobSuccess))
				f.runFor(t, time.Hour)
				assert.Equal(t, location, calls, map[string]int{"POST https://github.test": wantCalls})
				assert.Equal(t, "abandoned", f.abandoned, 1)
			})
		}
	}
}

func TestAStatusWaitsADayForANewToken(t *testing.T) {
	api := githubtest.New("o/r", "renewed")
	gitHubStory(t, api, func(t *testing.T, f *gitHubFixture) {
		f.queue(t, f.status(1, types.JobSuccess), f.status(2, types.JobSuccess))
		f.runFor(t, 11*time.Hour)
		f.tokenFile = ""
		f.runFor(t, 12*time.Hour)
		count, longestWait := f.Backlog()
		assert.Equal(t, "waiting", count, 2)
		assert.Equal(t, "the longest wait", longestWait, 23*time.Hour)

		f.tokenFile = "renewed"
		assert.Equal(t, "notices left", f.runFor(t, 15*time.Minute), 0)
		assert.Equal(t, "statuses", []string{api.Status("1", "ci").State, api.Status("2", "ci").State}, []string{"success", "success"})
		assert.Equal(t, "abandoned", f.abandoned, 0)

		api.ReplaceToken("never written")
		f.queue(t, f.status(3, types.JobSuccess))
		assert.Equal(t, "notices left after a day", f.runFor(t, 25*time.Hour), 0)
		assert.Equal(t, "abandoned after a day", f.abandoned, 1)
	})
}

func TestAPullRequestsStatusWaitsAWhileForTheMirror(t *testing.T) {
	for cloneTime, want := range map[time.Duration]string{time.Minute: "failure", time.Hour: ""} {
		api := githubtest.New("o/r", "t")
		gitHubStory(t, api, func(t *testing.T, f *gitHubFixture) {
			f.Resolve = func(context.Context, types.Repo, string) (types.CommitID, error) {
				if time.Since(f.began) < cloneTime {
					return "", errors.New("no such commit")
				}
				return "head", nil
			}
			state := types.RepoState{Repo: "r", Commit: "merge", Patch: types.Patch{Ref: "refs/pull/1/merge"}}
			notice, _ := f.Report(state, []types.Job{{Status: types.JobFailure}})
			f.queue(t, f.CopyForPullRequest(state, notice))
			assert.Equal(t, "notices left", f.runFor(t, 20*time.Minute), 0)
			assert.Equal(t, "the status", api.Status("head", "ci/try-merge").State, want)
		})
	}
}
