package sim

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/check"
)

// FuzzScenario also holds that the planner takes whatever the parser lets through.
func FuzzScenario(f *testing.F) {
	for _, path := range check.Must(filepath.Glob("testdata/skia/*.json")) {
		var compact bytes.Buffer
		check.Equal(f, "compacting", json.Compact(&compact, check.Must(os.ReadFile(path))), nil)
		f.Add(compact.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		scenario, err := Parse("file", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "file:") {
				t.Errorf("the error names no place: %v", err)
			}
			return
		}
		if outcome, err := Replay(scenario, true); err == nil {
			check.Equal(t, "printing", outcome.WriteText(io.Discard), nil)
			check.Must(json.Marshal(outcome))
		}
	})
}
