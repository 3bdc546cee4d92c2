package quota

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func size(cpu, memory int64) types.Resources {
	return types.Resources{MilliCPU: cpu, MemoryBytes: memory}
}

func full(cpu, memory int64) error {
	return &types.QuotaError{Message: "full", Requested: size(cpu, memory)}
}

// try reports whether the executor, which gives that answer, was called.
func try(t *testing.T, b *Backoff, r types.Resources, answer error) (called bool) {
	_, err := b.Trigger(t.Context(), &types.TaskRequest{Resources: r}, func(context.Context, *types.TaskRequest) (types.TaskResult, error) {
		called = true
		return types.TaskResult{}, answer
	})
	if called && !errors.Is(err, answer) || !called && (!errors.As(err, new(*BlockedError)) || !errors.As(err, new(*types.QuotaError))) {
		t.Errorf("got %v", err)
	}
	return called
}

func TestPitfallTenThousandRefusalsInARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, want := New(Defaults()), time.Second
		for i := range 10_000 {
			want = min(2*want, 10*time.Minute)
			if !try(t, b, size(0, 8), full(0, 8)) || !try(t, b, size(0, 4), full(0, 4)) && i == 0 || time.Until(b.State().Until) != want {
				t.Fatalf("block %d lasts %v, want %v", i+1, time.Until(b.State().Until), want)
			}
			time.Sleep(want)
		}
		try(t, b, size(0, 8), nil)
		assert.Equal(t, "ceilings after a success", b.State().Ceilings, types.Resources{})
		try(t, b, size(0, 8), full(0, 8))
		assert.Equal(t, "the next block", time.Until(b.State().Until), 2*time.Second)
	})
}

func TestOnlyWhatIsBelowEveryCeilingIsTried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, other := New(Defaults()), errors.New("away")
		expect := func(want map[types.Resources]bool) {
			t.Helper()
			for r, tried := range want {
				assert.Equal(t, fmt.Sprint("trying ", r), try(t, b, r, other), tried)
			}
		}
		try(t, b, size(4, 8), full(0, 8))
		expect(map[types.Resources]bool{size(100, 7): true, size(0, 7): true, size(1, 8): false, size(1, 0): false})
		try(t, b, size(4, 6), full(4, 0))
		expect(map[types.Resources]bool{size(3, 7): true, size(4, 1): false, size(1, 8): false})
		// The pod asked for more than the task states, which must not be tried again at once.
		try(t, b, size(1, 5), full(0, 9))
		expect(map[types.Resources]bool{size(1, 4): true, size(1, 5): false})
		time.Sleep(2 * time.Second)
		try(t, b, size(9, 9), full(9, 9))
		assert.Equal(t, "ceilings only fall", b.State().Ceilings, size(4, 5))
		try(t, b, size(1, 1), &types.QuotaError{Message: "what?"})
		expect(map[types.Resources]bool{size(1, 1): false})
	})
}

func TestASizeStarvesOnlyWhileItIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, large := New(Defaults()), size(0, 8)
		for range 10 {
			assert.Equal(t, "before its time", b.State().Starves(large), false)
			try(t, b, large, full(0, 8))
			try(t, b, size(0, 1), nil)
			time.Sleep(time.Minute)
		}
		assert.Equal(t, "after ten minutes", b.State().Starves(large), true)
		time.Sleep(time.Hour)
		assert.Equal(t, "once nobody asks for it", b.State().Starves(large), false)
	})
}
