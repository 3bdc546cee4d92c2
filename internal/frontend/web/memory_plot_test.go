package web

import (
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestThePlotMarksWhereMemoryJumped(t *testing.T) {
	attempts := []*pb.Task{{Commit: "a", Ref: "refs/pull/1/head", PeakMemoryBytes: 9 << 30}, {Commit: "e", Reason: "out_of_memory", MemoryBytes: 256 << 20}}
	for commit, peak := range map[string]int64{"a": 100, "b": 20, "c": 110, "e": 400, "f": 410} {
		attempts = append(attempts, &pb.Task{Commit: commit, PeakMemoryBytes: peak << 20})
	}
	plot := plotOf(strings.Split("abcdef", ""), attempts, "f")
	assert.Equal(t, "bars, jumps", []int{len(plot.Bars), len(plot.Jumps)}, []int{5, 1})
	jump := plot.Jumps[0]
	assert.Equal(t, "the jump", []any{jump.Task.Commit, jump.PeakBeforeJump >> 20, jump.Peak >> 20, jump.RanOut}, []any{"e", int64(110), int64(400), true})
}
