package dispatch

import (
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAnUntrustedRunOfAMergeQueueHasTheLimitsOfATryJob(t *testing.T) {
	p := &pool.Client{}
	p.Name, p.Secrets = "p", map[string]string{"KEY": "value"}
	trusted := Order{
		Task: types.Task{Queue: types.QueueRun{Branch: "refs/heads/main", Speculative: true}},
		Spec: &spec.Task{Name: "test", Script: "x", Secrets: []string{"KEY"}, Caches: []types.Cache{{Name: "cache"}}},
	}
	untrusted := trusted
	untrusted.Task.Queue.Untrusted = true

	if request := assert.Must(newRequest(p, trusted)); request.Secrets["KEY"] != "value" || request.Caches[0].Name != "cache" {
		t.Errorf("a trusted run gets the secrets %v and the caches %v", request.Secrets, request.Caches)
	}
	if _, err := newRequest(p, untrusted); err == nil {
		t.Error("a pool without allow_try takes an untrusted run")
	}
	p.AllowTry = true
	if request := assert.Must(newRequest(p, untrusted)); len(request.Secrets) > 0 || request.Caches[0].Name == "cache" {
		t.Errorf("an untrusted run gets the secrets %v and the caches %v", request.Secrets, request.Caches)
	}
	if d := New(Options{}); d.executorMayReuse(&untrusted.Task) || !d.executorMayReuse(&trusted.Task) {
		t.Error("want the executor's own cache of results only for the trusted run")
	}
}
