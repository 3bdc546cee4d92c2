package service

import (
	"fmt"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

const measuredTasks = `
tasks:
  build:
    command: 'echo "size: $(cat size)"'
    measures:
      size: {from: 'size: (\d+)'}
      lost: {from: '<b>(\d+)'}
      took: {from: time, min_change: 10000%}`

// withStep commits a history in which a size steps from about 1,000 to about 1,300, and returns the commit that does it.
func (s *site) withStep() (step types.CommitID) {
	s.more += "\nwindow: {commits: 30}"
	for i := range 16 {
		subject, size := fmt.Sprint("change ", i), 1000+i%3
		if i >= 10 {
			size += 300
		}
		commit := s.commit(subject, measuredTasks, files{"size": fmt.Sprint(size)})
		if i == 10 {
			step = commit
		}
	}
	return step
}

func (s *site) awaitStep() (size *pb.Measure) {
	s.eventually("a step is confirmed", func() bool {
		found := assert.Must(s.ListMeasures(s.ctx, &pb.ListMeasuresRequest{Name: "size", MaxPoints: 5})).Measures
		if len(found) == 1 {
			size = found[0]
		}
		return len(size.GetSteps()) > 0
	})
	return size
}

func TestAStepInANumberIsAnnouncedOnceAcrossARestart(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.more += fmt.Sprintf("\npublic_url: http://localhost:1\nwebhooks: [{url: %q, secret: {file: secret}, events: [measure.stepped]}]", r.URL+"/hook")
	commit := s.withStep()
	size := s.start().awaitStep()
	step := size.Steps[0]
	assert.Equal(t, "the step", fmt.Sprintln(step.Commits[0].Id, step.Change, step.Before, step.After, len(size.Points)), fmt.Sprintln(commit, "rose 1000 1301 5"))

	all := assert.Must(s.ListMeasures(s.ctx, &pb.ListMeasuresRequest{Task: "build"})).Measures
	contains(t, all[0].Warning, "no line of the output matches `<b>(\\d+)`")
	assert.Equal(t, "a time is known", all[2].Latest.Value > 0, true)
	contains(t, s.get("/tasks/"+size.Latest.TaskId).body, "There is no number for lost", "&lt;b&gt;", "1,300")
	contains(t, refusal(s.ListMeasures(s.ctx, &pb.ListMeasuresRequest{MaxPoints: -1})), "max_points must be")

	awaitDelivery := func() {
		s.eventually("the step has been delivered", func() bool {
			state := assert.Must(s.service.DB.State(s.ctx, db.Told, db.Notices))
			return len(state.Told) > 0 && len(state.Notices) == 0
		})
	}
	awaitDelivery()
	s.stop()
	s.start().awaitStep()
	s.Commit("one more", files{"other": ""})
	s.fetch()
	s.awaitHead()
	awaitDelivery()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	assert.Equal(t, "the events", r.events, []string{"measure.stepped: size of build rose by 30%, from 1,000 to 1,301 at commit " + commit.Short()})
	contains(t, r.links[0], "http://localhost:1/measures?name=size&")
}

func TestTheChartOfAMeasureMarksItsStep(t *testing.T) {
	s := newSite(t)
	commit := s.withStep()
	b := s.start().newBrowser()
	b.open("/measures")
	b.see("#measures", "It rose by 30%, from 1,000 to 1,301, at "+commit.Short())
	assert.Equal(t, "the mark", b.eval(`document.querySelector(".chart .fail text").textContent`), "▲ "+commit.Short())
	b.see("#measures .notice", "no line of the output matches `<b>(\\d+)`")
	b.shoot("full-", map[string]string{"measures": "/measures"})
}
