package service

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// runner writes a JUnit report for the tests in the file "cases", or for those of them that are its arguments. Each line
// of that file has a test's name, how it behaves, and its seconds.
const runner = `
status=0
{ echo '<testsuite name="suite">'
while read -r name behaviour seconds; do
  case " $* " in "  " | *" $name "*) ;; *) continue ;; esac
  name=$(echo "$name" | sed 's/&/\&amp;/g; s/</\&lt;/g')
  echo "<testcase classname='shop' name='$name' time='${seconds:-0}'>"
  case $behaviour.$#.$SCHEDULER_ATTEMPT in
    fails.* | fails_in_suite.0.* | flaky.*.0) status=1; echo "<failure>$name went wrong: $(cat message)</failure>" ;;
  esac
  echo '</testcase>'
done <cases
echo '</testsuite>'; } >report.xml
exit $status`

const (
	withoutRerun = "tasks: {unit: {command: sh runner, reports: [report.xml]}}"
	withRerun    = "tasks: {unit: {command: sh runner, reports: [report.xml], rerun: sh runner <(TESTS)}}"
)

// newTestSite starts a service, whose first commit has run.
func newTestSite(t *testing.T, tasks, repoKeys string, cases ...string) *site {
	s := newSite(t)
	s.repo = repoKeys
	s.commit("first", tasks, files{"runner": runner, "message": "expected 900", "cases": strings.Join(cases, "\n") + "\n"})
	s.start().awaitHead()
	return s
}

// pushCases makes a commit with some cases, and waits until everything has run.
func (s *site) pushCases(cases ...string) types.CommitID {
	id := s.Commit("change the tests", files{"cases": strings.Join(cases, "\n") + "\n", "after": s.head().Commit.Id})
	s.fetch()
	s.awaitHead()
	return id
}

func (s *site) awaitHead() {
	s.eventually("the head's job has ended", func() bool {
		jobs := s.jobs(&pb.ListJobsRequest{Commit: "main"})
		return len(jobs) > 0 && !slices.ContainsFunc(jobs, func(j *pb.Job) bool { return j.Finished == nil })
	})
	s.awaitIdle()
}

func (s *site) mutes() []*pb.Mute {
	return assert.Must(s.ListMutes(s.ctx, &pb.ListMutesRequest{})).Mutes
}

func (s *site) awaitMutes(count int) {
	s.t.Helper()
	s.eventually(fmt.Sprint("there are ", count, " mutes"), func() bool { return len(s.mutes()) == count })
}

func (s *site) changes() (all string) {
	for _, c := range assert.Must(s.ListChanges(s.ctx, &pb.ListChangesRequest{})).Changes {
		all += fmt.Sprintln(c.By, c.Action, c.Subject)
	}
	return all
}

// awaitHistory waits until a test has these outcomes, newest first. The API's histories may lag a little.
func (s *site) awaitHistory(name string, want ...string) (found *pb.GetTestResponse) {
	s.t.Helper()
	s.eventually(fmt.Sprint(name, " has the history ", want), func() bool {
		found, _ = s.GetTest(s.ctx, &pb.GetTestRequest{Name: name})
		return slices.EqualFunc(found.GetCommits(), want, func(c *pb.TestCommit, outcome string) bool { return c.Outcome == outcome })
	})
	return found
}

func testNames(tests []*pb.Test) (names []string) {
	for _, test := range tests {
		names = append(names, test.Name)
	}
	return names
}

func TestEachTestHasAHistory(t *testing.T) {
	s := newTestSite(t, withRerun, "", "cart passes 2", "search passes 0.5")
	s.pushCases("cart flaky 2", "search passes 0.5", "pay passes 9")
	broken := s.pushCases("cart passes 2", "search fails_in_suite 0.5", "pay passes 9")

	search := s.awaitHistory("search", "failed_in_suite", "passed", "passed")
	assert.Equal(t, "search's flaky commits", search.Test.FlakyCommits, 0)
	assert.Equal(t, "since", search.Test.FailingSince, string(broken))
	contains(t, search.LastFailureMessage, "search went wrong: expected 900")
	cart := s.awaitHistory("shop::cart", "passed", "flaky", "passed").Test
	assert.Equal(t, "cart's rate and seconds", []float64{cart.FlakeRate, cart.MeanSeconds}, []float64{1.0 / 3, 2})
	pay := s.awaitHistory("pay", "passed", "passed", "absent")
	assert.Equal(t, "first seen", pay.Test.FirstSeenCommit, pay.Commits[1].Commit.Id)

	list := assert.Must(s.ListTests(s.ctx, &pb.ListTestsRequest{Task: "unit", Limit: 2}))
	assert.Equal(t, "failing, flaky and slow", [][]string{testNames(list.Failing), testNames(list.Flaky), testNames(list.Slow)},
		[][]string{{"shop::search"}, {"shop::cart"}, {"shop::pay", "shop::cart"}})
	contains(t, refusal(s.GetTest(s.ctx, &pb.GetTestRequest{Name: "car"})), "not_found")
	contains(t, refusal(s.GetTest(s.ctx, &pb.GetTestRequest{Name: "cart", Task: "lint"})), "not_found")
	contains(t, refusal(s.ListTests(s.ctx, &pb.ListTestsRequest{Limit: -1})), "invalid_argument")

	// The only success at the broken commit is the partial run.
	partial := s.awaitTask("unit", broken, types.TaskSuccess)
	assert.Equal(t, "the partial run", fmt.Sprint(partial.Partial, partial.OnlyTests, partial.Tests.Passed), "true [shop::search] 1")
	job := s.jobs(&pb.ListJobsRequest{Commit: string(broken)})[0]
	for _, path := range []string{"/tasks/" + partial.Id, "/jobs/" + job.Id, "/search?commit=" + string(broken)} {
		page := s.get(path).body
		contains(t, page, "partial run")
		assert.Equal(t, path+" shows a pass", strings.Contains(page, "✓") || strings.Contains(page, "It passed"), false)
	}
}

func TestATestKeepsItsHistoryInAnotherShard(t *testing.T) {
	s := newTestSite(t, `tasks: {unit: {shards: 2, reports: [report.xml], command: 'sh runner $(sed -n "${SCHEDULER_SHARD}s/ .*//p" cases)'}}`, "", "cart passes", "search passes")
	s.pushCases("search passes", "cart fails")
	cart := s.awaitHistory("cart", "failed", "passed")
	assert.Equal(t, "where it ran", []string{cart.Test.Task, cart.Commits[0].Runs[0].Task, cart.Commits[1].Runs[0].Task}, []string{"unit", "unit[shard=2]", "unit[shard=1]"})
	added := assert.Must(s.AddMute(s.ctx, &pb.AddMuteRequest{Test: "cart", Task: "unit[shard=1]", Reason: "known"}))
	assert.Equal(t, "the mute's task", added.Mute.Task, "unit")
	s.awaitVerdict("pass")
}

func TestAMuteMakesATaskPassUntilItIsDeleted(t *testing.T) {
	s := newTestSite(t, withoutRerun, "", "cart fails", "search passes")
	s.awaitVerdict("fail")
	s.awaitHistory("cart", "failed")
	for want, request := range map[string]*pb.AddMuteRequest{
		"needs a reason":   {Test: "cart", Reason: " "},
		"name of a test":   {Reason: "x"},
		"90 days":          {Test: "cart", Reason: "x", LifetimeSeconds: 91 * 86400},
		"from a second":    {Test: "cart", Reason: "x", LifetimeSeconds: -1},
		"one line of text": {Test: "cart\x1b[2J", Reason: "x"},
	} {
		contains(t, refusal(s.AddMute(s.ctx, request)), "invalid_argument", want)
	}
	elsewhere := assert.Must(s.AddMute(s.ctx, &pb.AddMuteRequest{Test: "cart", Task: "lint", Reason: "a slip"}))
	assert.Equal(t, "a mute in another task", fmt.Sprint(elsewhere.MatchedTests, s.head().Verdict), "0fail")

	added := assert.Must(s.AddMute(s.ctx, &pb.AddMuteRequest{Test: "cart", Reason: "the sandbox is down"}))
	assert.Equal(t, "matches", added.MatchedTests, 1)
	assert.Equal(t, "days", added.Mute.Expires.AsTime().Sub(added.Mute.Added.AsTime()).Hours()/24, 7)
	assert.Equal(t, "the verdict once the mute is stored", s.head().Verdict, "pass")
	contains(t, s.why("unit")[0].Summary, "its only failures are muted: cart")

	s.stop()
	s.start()
	commit := s.pushCases("cart fails", "search passes")
	attempts := s.tasks(&pb.ListTasksRequest{Commit: string(commit)})
	assert.Equal(t, "after a restart", fmt.Sprint(len(attempts), attempts[0].Status, attempts[0].Tests.Muted), "1SUCCESS[shop::cart]")
	contains(t, s.get("/tasks/"+attempts[0].Id).body, "passed by mute", "It passed because its only failures are muted", "cart went wrong")
	contains(t, s.get("/search").body, "passed by mute")
	contains(t, s.get("/commits/"+string(commit)).body, "Passed by mute")

	assert.Must(s.DeleteMute(s.ctx, &pb.DeleteMuteRequest{Test: "cart"}))
	contains(t, refusal(s.DeleteMute(s.ctx, &pb.DeleteMuteRequest{Test: "cart"})), "not_found")
	s.pushCases("cart fails", "search passes")
	s.awaitVerdict("fail")
	contains(t, s.changes(), " mute cart in every task: the sandbox is down\n", " unmute cart in every task\n")
}

const muteFlaky = "mute_flaky: {above: 50%, min_commits: 2}"

// newFlakySite returns a site whose rule has muted the test cart.
func newFlakySite(t *testing.T) *site {
	s := newTestSite(t, withoutRerun, muteFlaky, "cart flaky", "search flaky")
	s.pushCases("cart flaky", "search passes")
	s.awaitMutes(1)
	contains(t, s.changes(), "scheduler mute shop::cart in unit: it was flaky at 2 of 2 commits, which is above 50%")
	return s
}

func TestTheRuleLiftsItsMuteOfASteadyTest(t *testing.T) {
	s := newFlakySite(t)
	commit := s.pushCases("cart flaky")
	// Idle machines may repeat it, to find out when it became flaky.
	attempts := slices.DeleteFunc(s.tasks(&pb.ListTasksRequest{Commit: string(commit)}), func(task *pb.Task) bool { return task.Purpose == "search" })
	assert.Equal(t, "attempts while it is muted", len(attempts), 1)
	// Those repeats count as passes too, so it may take fewer than six commits.
	since := []types.CommitID{commit}
	for range 6 {
		isMuted, passes := len(s.mutes()) == 1, 0
		for _, task := range s.tasks(&pb.ListTasksRequest{Status: string(types.TaskSuccess)}) {
			if slices.Contains(since, types.CommitID(task.Commit)) && len(task.Tests.Muted) == 0 {
				passes++
			}
		}
		assert.Equal(t, fmt.Sprint("it is muted, or has passed often enough: ", passes), isMuted || passes >= 6, true)
		since = append(since, s.pushCases("cart passes"))
	}
	s.awaitMutes(0)
	contains(t, s.changes(), "scheduler unmute shop::cart in unit: it has passed 6 times in a row")
}

func TestTheRuleLiftsItsMuteOfABrokenTest(t *testing.T) {
	s := newFlakySite(t)
	for range 5 {
		s.pushCases("cart fails")
	}
	s.awaitMutes(0)
	contains(t, s.changes(), "it is broken and not flaky")
	s.pushCases("cart fails")
	s.awaitVerdict("fail")
}

func TestTheRuleRespectsADeletionAndCanBeTurnedOff(t *testing.T) {
	s := newFlakySite(t)
	assert.Must(s.DeleteMute(s.ctx, &pb.DeleteMuteRequest{Task: "unit", Test: "shop::cart"}))
	s.stop()
	s.start()
	s.pushCases("cart flaky", "pay flaky")
	s.pushCases("cart flaky", "pay flaky")
	// The review that mutes pay has seen the same flakes of cart.
	s.eventually("the rule mutes a test", func() bool { return len(s.mutes()) > 0 })
	assert.Equal(t, "the rule's mutes", fmt.Sprint(len(s.mutes()), s.mutes()[0].Test), "1shop::pay")

	assert.Must(s.AddMute(s.ctx, &pb.AddMuteRequest{Test: "search", Reason: "by hand"}))
	s.repo = ""
	s.reload()
	assert.Equal(t, "without the rule", fmt.Sprint(len(s.mutes()), s.mutes()[0].Test), "1search")
	contains(t, s.changes(), "scheduler unmute shop::pay in unit: mute_flaky was turned off")
}

func TestATestIsFollowedAndMutedInTheBrowser(t *testing.T) {
	const hostile = `<img/src=x/onerror=alert(1)>"&name=#{{.}}`
	long := "checkout_" + strings.Repeat("with_a_coupon_", 12)
	s := newTestSite(t, withRerun, "", "cart passes 1.2", long+" passes 0.04")
	b := s.newBrowser()
	s.pushCases("cart flaky 1.9", long+" passes 0.05")
	s.pushCases("cart passes 1.4", long+" passes 0.05", hostile+" passes 0.3")
	s.Write(files{"message": "<![CDATA[</pre><script>alert(2)</script>\n\tat cart.go:12]]>"})
	head := s.pushCases("cart passes 3.1", long+" passes 0.05", hostile+" fails_in_suite 0.3")
	s.awaitHistory(hostile, "failed_in_suite", "passed", "absent", "absent")
	failure := s.awaitTask("unit", head, types.TaskFailure)

	b.open("/tasks/" + failure.Id)
	b.see(".failures", "shop::"+hostile)
	b.see(".failures .message", "</pre><script>alert(2)</script>\n\tat cart.go:12")
	b.follow(".failures a")
	b.see("h1", "shop::"+hostile)
	b.see("#history", "passed alone in 300ms")
	b.fill("[name=reason]", "<b>known</b>")
	b.follow("[action='/test/mute'] button")
	b.see("#mute", "<b>known</b>")
	s.awaitVerdict("pass")
	b.shoot("tests-", map[string]string{
		"list": "/tests", "flaky": "/test?name=cart", "muted": "/test?name=" + url.QueryEscape(hostile), "task": "/tasks/" + failure.Id,
		"search": "/search", "job": "/jobs/" + s.jobs(&pb.ListJobsRequest{Commit: string(head)})[0].Id,
	})

	b.open("/")
	b.follow("nav [href='/tests']")
	b.see("#failing", hostile+" muted")
	b.see("#flaky", "25% (1 of 4 commits)")
	assert.Equal(t, "elements that came from names", b.eval("document.querySelectorAll('main img, main script, #muted b').length"), "0")
	b.follow("#muted button")
	b.see("#tests", "No test is muted")

	form := url.Values{"name": {"cart"}, "reason": {"kept"}, "for": {"soon"}}.Encode()
	refused := s.send(http.MethodPost, "/test/mute", form, "Content-Type", "application/x-www-form-urlencoded")
	assert.Equal(t, "a wrong time", refused.StatusCode, http.StatusBadRequest)
	contains(t, refused.body, "must be a time", `value="kept"`)
}
