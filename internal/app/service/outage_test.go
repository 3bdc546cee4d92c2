package service

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestAnOutageIsShownAndNotifiedOnceAcrossRestarts(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.more += fmt.Sprintf("\npublic_url: http://localhost:1\nwebhooks: [{url: %q, secret: {file: secret}}]", r.URL+"/hook")
	down := filepath.Join(s.dir, "down")
	s.commit("first", fmt.Sprintf(`tasks: {test: {command: '[ ! -e %s ]'}}`, down), nil)
	outages := func() []*pb.Outage { return assert.Must(s.ListCulprits(s.ctx, &pb.ListCulpritsRequest{})).Outages }
	awaitEvents := func(count int) {
		s.eventually(fmt.Sprint(count, " events are delivered"), func() bool {
			waiting := len(assert.Must(s.service.DB.State(s.ctx, db.Notices)).Notices)
			r.mutex.Lock()
			defer r.mutex.Unlock()
			return len(r.events) >= count && waiting == 0
		})
	}
	s.start()
	s.awaitVerdict("pass")

	gittest.WriteFiles(t, s.dir, files{"down": ""})
	s.Commit("harmless", files{"notes": ""})
	s.fetch()
	s.eventually("the outage is noticed", func() bool { return len(outages()) == 1 })
	awaitEvents(2)
	outage := outages()[0]
	sentence := "test has had an outage since " + outage.Since.AsTime().Format("2006-01-02 15:04:05 UTC")
	assert.Equal(t, "the verdict", s.head().Verdict, "fail")
	assert.Equal(t, "the home page tells of it", strings.Contains(s.get("/").body, sentence), true)
	assert.Equal(t, "why tells of it", strings.Contains(s.why("test")[0].Summary, sentence), true)

	s.stop()
	s.start()
	s.eventually("a probe has failed", func() bool { return len(outages()) == 1 && outages()[0].TaskId != outage.TaskId })
	s.stop()
	assert.Equal(t, "mending", os.Remove(down), nil)
	s.start()
	s.awaitVerdict("pass")
	awaitEvents(4)
	assert.Equal(t, "outages", len(outages()), 0)
	assert.Equal(t, "flakes", len(assert.Must(s.ListFlakes(s.ctx, &pb.ListFlakesRequest{})).Flakes), 0)

	r.mutex.Lock()
	defer r.mutex.Unlock()
	var kinds []string
	for _, event := range r.events {
		kinds = append(kinds, strings.Split(event, ":")[0])
	}
	slices.Sort(kinds)
	assert.Equal(t, "events", kinds, []string{"job.failing", "job.fixed", "outage.began", "outage.ended"})
	for _, link := range r.links {
		assert.Equal(t, link, s.get(strings.TrimPrefix(link, "http://localhost:1")).StatusCode, 200)
	}
}
