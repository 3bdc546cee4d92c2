package sim

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

// FuzzScenario checks the parser, and also that the planner copes with whatever the parser accepts.
func FuzzScenario(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 10
	for _, path := range assert.Must(filepath.Glob("testdata/skia/*.json")) {
		var compact bytes.Buffer
		assert.Equal(f, "compacting", json.Compact(&compact, assert.Must(os.ReadFile(path))), nil)
		fuzz.Add(compact.Bytes())
	}
	fuzz.Fuzz(func(t *testing.T, data []byte) {
		scenario, err := Parse("file", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "file:") {
				t.Errorf("the error names no place: %v", err)
			}
			return
		}
		if outcome, err := Replay(scenario, true); err == nil {
			assert.Equal(t, "printing", outcome.WriteText(io.Discard), nil)
			assert.Must(json.Marshal(outcome))
		}
	})
}
