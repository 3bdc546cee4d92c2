package tasksfile

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/samples"
)

// lines repeats a format, with the numbers from 0 as its argument.
func lines(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// refusedFile is the text of a file, and a part of the error that it must cause.
type refusedFile struct{ text, wantError string }

// filesAtLimits returns, by name, files that are each past one limit or just within it.
func filesAtLimits() map[string]refusedFile {
	bomb := "x0: &x0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("x%d: &x%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*x%d, ", i-1), 9))
	}
	var indented strings.Builder
	for i := range 2500 {
		fmt.Fprintf(&indented, "%*sa:\n", i, "")
	}
	return map[string]refusedFile{
		"size.yaml":     {strings.Repeat("#", 5<<20), "larger than"},
		"size.json":     {strings.Repeat(" ", 65<<20), "larger than"},
		"brackets.yaml": {strings.Repeat("[", 300_000), "nested"},
		"dashes.yaml":   {strings.Repeat("- ", 300_000), "nested"},
		"indents.yaml":  {indented.String(), "nested"},
		"brackets.json": {strings.Repeat("[", 60<<20), "nested"},
		"aliases.yaml":  {bomb, "values"},
		"values.yaml":   {"[" + strings.Repeat("a,", 2_090_000) + "]", "commas"},
		"longest.yaml":  {"[" + strings.Repeat("a,", 399_000) + "]", "must be a map"},
		"values.json":   {"[" + strings.Repeat("1,", 30<<20) + "1]", "values"},
		"tasks.yaml":    {"tasks:\n" + lines(maxTasks+1, "  t%d: {command: x}\n"), "tasks or jobs"},
		"tasks.json":    {`{"tasks": {` + lines(maxTasks+1, `"t%d": {"command": ["x"]},`) + `"t": {}}}`, "tasks or jobs"},
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, c := range filesAtLimits() {
		b.Run(name, func(b *testing.B) {
			data := []byte(c.text)
			for b.ReportAllocs(); b.Loop(); {
				_, _ = Parse(name, data, "p")
			}
		})
	}
}

func TestAFilePastALimitIsRefusedInBoundedMemory(t *testing.T) {
	const maxAllocatedBytes = 1 << 30
	for name, c := range filesAtLimits() {
		var before, after runtime.MemStats
		data := []byte(c.text)
		runtime.ReadMemStats(&before)
		_, err := Parse(name, data, "p")
		runtime.ReadMemStats(&after)
		used := after.TotalAlloc - before.TotalAlloc
		if err == nil || !strings.Contains(err.Error(), c.wantError) || used > maxAllocatedBytes {
			t.Errorf("%s: %d MiB were allocated, and the error is %.200v", name, used>>20, err)
		}
	}
}

// BenchmarkLoad reads the largest real file, once as it is and once with ten renamed copies of each task and
// job. It also reads as many simple tasks in YAML.
func BenchmarkLoad(b *testing.B) {
	var skia map[string]json.RawMessage
	assert.Equal(b, "decoding", json.Unmarshal(assert.Must(os.ReadFile(samples.Path(b, "tasks/skia-2022.tasks.json"))), &skia), nil)
	for _, times := range []int{1, 10} {
		file := map[string]any{"casSpecs": skia["casSpecs"]}
		for part, links := range map[string]string{"tasks": "dependencies", "jobs": "tasks"} {
			all := map[string]any{}
			for n := range times {
				var entries map[string]map[string]any
				assert.Equal(b, "decoding", json.Unmarshal(skia[part], &entries), nil)
				for name, entry := range entries {
					linked, _ := entry[links].([]any)
					for i := range linked {
						linked[i] = fmt.Sprint(linked[i], "-", n)
					}
					all[fmt.Sprint(name, "-", n)] = entry
				}
			}
			file[part] = all
		}
		for name, data := range map[string][]byte{
			"skia.json":  assert.Must(json.MarshalIndent(file, "", "  ")),
			"plain.yaml": []byte("tasks:\n" + lines(895*times, "  t%d:\n    command: make test\n    dimensions: [os:Linux]\n")),
		} {
			b.Run(fmt.Sprint(name, "/", times), func(b *testing.B) {
				for b.ReportAllocs(); b.Loop(); {
					assert.Must(Parse(name, data, "p"))
				}
			})
		}
	}
}
