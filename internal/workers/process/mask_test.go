package process

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestSecretsAreMaskedWhereverTheStreamIsCut(t *testing.T) {
	secrets := []string{"aab", "aabc-long", "{\nfirst line\nsecond line\n}\n"}
	for text, want := range map[string]string{
		"aaab aab aabc-long aabc-lon aa":      "a*** *** *** ***c-lon aa",
		"x{\nfirst line\nsecond line\n}\n":    "x***\n",
		"{\r\n  first line\r\n  second line}": "{\r\n  ***\r\n  ***}",
	} {
		for size := 1; size <= len(text); size++ {
			var out bytes.Buffer
			m := newMasker(&out, secrets)
			for part := range slices.Chunk([]byte(text), size) {
				assert.Equal(t, "written", assert.Must(m.Write(part)), len(part))
			}
			assert.Equal(t, "flushing", m.flush(), nil)
			assert.Equal(t, fmt.Sprintf("%q in parts of %d", text, size), out.String(), want)
		}
	}
}

func TestOnlyWhatMayBeASecretIsHeldBack(t *testing.T) {
	var out bytes.Buffer
	assert.Must(newMasker(&out, []string{"secret"}).Write([]byte("progress: se")))
	assert.Equal(t, "passed on", out.String(), "progress: ")
}
