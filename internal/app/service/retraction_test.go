package service

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestACulpritShowsItsEvidenceAndItsRetractionIsNotified(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.more += fmt.Sprintf("\npublic_url: http://localhost:1\nwebhooks: [{url: %q, secret: {file: secret}, events: [culprit.found, culprit.retracted]}]", r.URL+"/hook")
	s.commit("first", fmt.Sprintf(`tasks: {test: {command: '[ ! -e odd ] || [ -e %s ]'}}`, filepath.Join(s.dir, "lucky")), nil)
	odd := s.Commit("odd", files{"odd": ""})
	events := func(count int) (all []string) {
		s.eventually(fmt.Sprint(count, " events are delivered"), func() bool {
			r.mutex.Lock()
			defer r.mutex.Unlock()
			all = slices.Clone(r.events)
			return len(all) >= count
		})
		return all
	}
	s.start()
	events(1)
	culprit := s.head().Failures[0].Culprit
	assert.Equal(t, "the evidence", []bool{culprit.Confidence >= 0.99, culprit.Before.Passes > 1, culprit.After.Failures > 1}, []bool{true, true, true})
	sentence := fmt.Sprintf("sure: it failed %d of %[1]d runs from there on, and 0 of %d before.", culprit.After.Failures, culprit.Before.Passes)
	assert.Equal(t, "the home page has it", strings.Contains(s.get("/").body, sentence), true)
	assert.Equal(t, "why has it", strings.Contains(s.why("test")[0].Summary, sentence), true)

	gittest.WriteFiles(t, s.dir, files{"lucky": ""})
	assert.Must(s.TriggerJobs(s.ctx, &pb.TriggerJobsRequest{Jobs: []string{"test"}}))
	assert.Equal(t, "the retraction", events(2)[1][:len("culprit.retracted: test was not broken by commit 12345678 after all")],
		"culprit.retracted: test was not broken by commit "+odd.Short()+" after all")
	assert.Equal(t, "its link", s.get(strings.TrimPrefix(r.links[1], "http://localhost:1")).StatusCode, 200)
}
