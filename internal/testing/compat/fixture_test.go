package compat

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

var keep = flag.String("keep", "", "write this version's fixtures to testdata/`NAME`")

// fixture is a release's folder.
type fixture string

// eachRelease first has record write the new one, if that is wanted.
func eachRelease(t *testing.T, record, test func(*testing.T, fixture)) {
	t.Parallel()
	if *keep != "" {
		dir := filepath.Join("testdata", *keep)
		assert.Equal(t, "making the folder", os.MkdirAll(dir, 0o755), nil)
		t.Run("keep", func(t *testing.T) { record(t, fixture(assert.Must(filepath.Abs(dir)))) })
	}
	for _, release := range assert.Must(os.ReadDir("testdata")) {
		t.Run(release.Name(), func(t *testing.T) { test(t, fixture(assert.Must(filepath.Abs("testdata/"+release.Name())))) })
	}
}

func (f fixture) path(name string) string { return filepath.Join(string(f), name) }

func (f fixture) read(name string) []byte { return assert.Must(os.ReadFile(f.path(name))) }

// write refuses to replace a file.
func (f fixture) write(t *testing.T, name string, data []byte) {
	file := assert.Must(os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))
	_, err := file.Write(data)
	assert.Equal(t, "writing", errors.Join(err, file.Close()), nil)
}

func encode[T any](value T) []byte {
	return append(assert.Must(json.MarshalIndent(value, "", " ")), '\n')
}

func decode[T any](data []byte) (value T) {
	if err := json.Unmarshal(data, &value); err != nil {
		panic(fmt.Sprintf("%v in %s", err, data))
	}
	return value
}

// lacks lists what one JSON text has and another has not. An object may gain keys. If only the
// shape counts, a value need only keep its type, and a list its first item's.
func lacks(want, got []byte, onlyShape bool) []string {
	return lacksAt("", decode[any](want), decode[any](got), onlyShape)
}

func lacksAt(path string, want, got any, onlyShape bool) (all []string) {
	if reflect.TypeOf(want) != reflect.TypeOf(got) {
		return []string{fmt.Sprintf("%s was %.80v, and is %.80v", path, fmt.Sprint(want), fmt.Sprint(got))}
	}
	switch want := want.(type) {
	case map[string]any:
		for key, value := range want {
			all = append(all, lacksAt(path+"."+key, value, got.(map[string]any)[key], onlyShape)...)
		}
	case []any:
		got := got.([]any)
		if onlyShape {
			want, got = want[:min(1, len(want))], got[:min(1, len(want), len(got))]
		}
		if len(want) != len(got) {
			return []string{fmt.Sprintf("%s had %d items, and has %d", path, len(want), len(got))}
		}
		for i := range want {
			all = append(all, lacksAt(fmt.Sprintf("%s[%d]", path, i), want[i], got[i], onlyShape)...)
		}
	default:
		if !onlyShape && want != got {
			return []string{fmt.Sprintf("%s was %v, and is %v", path, want, got)}
		}
	}
	return all
}

// shapeOf empties a JSON value, which may tell of the machine that it comes from.
func shapeOf(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key := range value {
			value[key] = shapeOf(value[key])
		}
		return value
	case []any:
		if len(value) > 0 {
			return []any{shapeOf(value[0])}
		}
		return value
	case nil:
		return nil
	}
	return reflect.Zero(reflect.TypeOf(value)).Interface()
}

func TestWhatCountsAsABreak(t *testing.T) {
	const old = `{"a": [{"b": 1}]}`
	for now, want := range map[string][2]int{
		`{"a": [{"b": 1, "new": 2}]}`: {0, 0}, `{"a": [{"b": 2}]}`: {1, 0}, `{"a": [{"b": 1}, {}]}`: {1, 0}, `{"a": [{"b": "1"}]}`: {1, 1}, `{"a": [{"c": 1}]}`: {1, 1}, `{"a": []}`: {1, 1},
	} {
		assert.Equal(t, now, [2]int{len(lacks([]byte(old), []byte(now), false)), len(lacks([]byte(old), []byte(now), true))}, want)
	}
}

func (f fixture) writeLines(t *testing.T, name string, lines []string) {
	f.write(t, name, []byte(strings.TrimSpace(strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n"))+"\n"))
}

// checkLines wants all of a file's among those of today.
func (f fixture) checkLines(t *testing.T, name string, today []string) {
	for line := range strings.Lines(string(f.read(name))) {
		if line = strings.TrimSpace(line); !slices.Contains(today, line) {
			t.Errorf("%q is gone", line)
		}
	}
}
