package dispatch

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// oneFileSource has a single file. Like a mirror, it remembers that it has stored it.
type oneFileSource struct {
	store  *cas.Store
	stored types.Digest
}

func (s *oneFileSource) ForgetInputs() { s.stored = types.Digest{} }

func (s *oneFileSource) Inputs(context.Context, types.RepoState, spec.Inputs) (types.Digest, error) {
	if s.stored.IsEmpty() {
		file := assert.Must(s.store.Put(strings.NewReader("text"), 4))
		s.stored = assert.Must(s.store.Nest("file", cas.Entry{Kind: cas.File, Digest: file}))
	}
	return s.stored, nil
}

func TestATaskThatStartsDuringASweepGetsAllItsFiles(t *testing.T) {
	store := cas.New(t.TempDir())
	store.IsCache = true
	source := &oneFileSource{store: store}
	assert.Must(source.Inputs(t.Context(), types.RepoState{}, spec.Inputs{}))
	d := New(Options{Store: store, Sources: map[types.Repo]InputSource{"": source}})

	// The task starts when the sweep has deleted everything, and has not told the source yet.
	var inputs types.Digest
	start := func() {
		inputs = assert.Must(d.buildInputs(t.Context(), &pool.Client{}, Order{Task: types.Task{ID: "t"}, Spec: &spec.Task{}}))
	}
	removed := assert.Must(store.Sweep(t.Context(), retention.Limit{}, time.Now().Add(time.Hour), start, source.ForgetInputs))
	assert.Equal(t, "blobs deleted", removed.Items, 2)
	assert.Equal(t, "the inputs are complete", !inputs.IsEmpty() && store.Complete(inputs), true)
}
