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

// fixture is the absolute path of one release's folder in testdata.
type fixture string

// eachRelease runs test against each release's fixtures. With -keep, it first calls record to write the fixtures of a new
// release.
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

// write adds a file to the fixture. It refuses to replace one, since fixtures never change.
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

// breaks lists the ways in which the JSON got is incompatible with want. An object may gain keys. With onlyShape,
// values need only keep their types, and only the first item of each list is compared.
func breaks(want, got []byte, onlyShape bool) []string {
	return breaksAt("", decode[any](want), decode[any](got), onlyShape)
}

func breaksAt(path string, want, got any, onlyShape bool) (all []string) {
	if reflect.TypeOf(want) != reflect.TypeOf(got) {
		return []string{fmt.Sprintf("%s was %.80v, and is %.80v", path, fmt.Sprint(want), fmt.Sprint(got))}
	}
	switch want := want.(type) {
	case map[string]any:
		for key, value := range want {
			all = append(all, breaksAt(path+"."+key, value, got.(map[string]any)[key], onlyShape)...)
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
			all = append(all, breaksAt(fmt.Sprintf("%s[%d]", path, i), want[i], got[i], onlyShape)...)
		}
	default:
		if !onlyShape && want != got {
			return []string{fmt.Sprintf("%s was %v, and is %v", path, want, got)}
		}
	}
	return all
}

// shapeOf replaces every value in a JSON document with its zero value, because the real ones may reveal details of the
// machine that recorded them.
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
		assert.Equal(t, now, [2]int{len(breaks([]byte(old), []byte(now), false)), len(breaks([]byte(old), []byte(now), true))}, want)
	}
}

func (f fixture) writeLines(t *testing.T, name string, lines []string) {
	f.write(t, name, []byte(strings.TrimSpace(strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n"))+"\n"))
}

// checkLines fails the test for each line of a fixture's file that is missing from current.
func (f fixture) checkLines(t *testing.T, name string, current []string) {
	for line := range strings.Lines(string(f.read(name))) {
		line = strings.TrimSpace(line)
		if !slices.Contains(current, line) {
			t.Errorf("%q is gone", line)
		}
	}
}
