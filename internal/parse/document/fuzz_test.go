package document

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

func FuzzParse(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("a: &x {b: [os:Linux, 2], <<: {c: !!str 1}}\nd: *x\n? e\n: |\n  text\n", false)
	fuzz.Add(`{"a": [1.5e3, null, true, "\u00e9"], "a": {}}`, true)
	fuzz.Fuzz(func(t *testing.T, text string, isJSON bool) {
		format := map[bool]Format{false: YAML, true: JSON}[isJSON]
		root, reader := Parse("file", format, []byte(text))
		if err := reader.Err(); root == nil && err == nil || err != nil && !strings.HasPrefix(err.Error(), "file:") {
			t.Errorf("the root is %v, and the error %v", root, err)
		}
	})
}

func FuzzAmounts(f *testing.F) {
	fuzz := fuzztest.New(f)
	for _, text := range []string{"1.5d", "90s", "512Mi", "1e9", "500m"} {
		fuzz.Add(text)
	}
	fuzz.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); (d > 0) != (err == nil) {
			t.Errorf("the time is %v, and the error %v", d, err)
		}
		if q, valid := ParseQuantity(text); q.MilliValue() < 0 || q.Value() > maxQuantity+1 || !valid && !q.IsZero() {
			t.Errorf("the quantity is %v, and valid %v", &q, valid)
		}
	})
}

func FuzzJSONIsWhatTheStandardLibraryTakes(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add(`{"a": [1.5e3, null, true, "\ud800"], "a": {}}`)
	fuzz.Fuzz(func(t *testing.T, text string) {
		if plain, err := plainText([]byte(text)); err == nil && strings.Count(text, "[")+strings.Count(text, "{") < maxDepth {
			if root, reader := Parse("file", JSON, []byte(text)); (root != nil) != json.Valid(plain) {
				t.Errorf("the root is %v, and the error %v", root, reader.Err())
			}
		}
	})
}
