package web

import (
	"fmt"
	"slices"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// These are how many tests a list on a page shows, at first and after "Show more".
const shortTestList, longTestList = 20, 1000

// testLimit returns the length of the lists of tests on a page.
func (r *request) testLimit() int32 {
	if r.Field("all") != "" {
		return longTestList
	}
	return shortTestList
}

// MayHaveMoreTests reports whether one of some lists with these lengths may have been cut short, and could be longer.
func (r *request) MayHaveMoreTests(lengths ...int) bool {
	return r.testLimit() == shortTestList && slices.Contains(lengths, shortTestList)
}

// testsPage lists the failing, flaky, slow and muted tests.
type testsPage struct{ api pb.TestServiceHandler }

func (p testsPage) show(r *request) error {
	list, err := p.api.ListTests(r.ctx, &pb.ListTestsRequest{Repo: r.repoOrFirst(), Limit: r.testLimit()})
	if err != nil {
		return err
	}
	return render(r, "tests", list)
}

// deleteMute reads its fields untrimmed, because they must be exactly as in the mute.
func (p testsPage) deleteMute(r *request) error {
	mute := &pb.DeleteMuteRequest{Repo: r.Field("repo"), Task: r.http.FormValue("task"), Test: r.http.FormValue("test")}
	if _, err := p.api.DeleteMute(r.ctx, mute); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect(link("/tests", "repo", mute.Repo))
}

// testPage shows the history of one test, or the tests to choose from if its name fits several.
type testPage struct{ api pb.TestServiceHandler }

type testData struct {
	*pb.GetTestResponse
	Durations durationPlot
}

func (p testPage) show(r *request) error {
	found, err := p.api.GetTest(r.ctx, &pb.GetTestRequest{Repo: r.Field("repo"), Task: r.Field("task"), Name: r.http.FormValue("name")})
	if err != nil {
		return err
	}
	return render(r, "test", testData{found, durationPlotOf(found.Commits)})
}

func (p testPage) addMute(r *request) error {
	mute := &pb.AddMuteRequest{Repo: r.Field("repo"), Task: r.Field("task"), Test: r.http.FormValue("name"), Reason: r.Field("reason")}
	if text := r.Field("for"); text != "" {
		lifetime, err := document.ParseDuration(text)
		if err != nil {
			return p.show(r.withError(connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("the mute's life %w", err))))
		}
		mute.LifetimeSeconds = lifetime.Seconds()
	}
	if _, err := p.api.AddMute(r.ctx, mute); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect(testLink(mute.Repo, mute.Task, mute.Test))
}

// testLink returns the URL of a test's page.
func testLink(repo, suite, name string) string {
	return link("/test", "repo", repo, "task", suite, "name", name)
}
