package process

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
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

func TestSecretsAreMaskedAsShellsPrintThem(t *testing.T) {
	const everyShell = `set; export -p; echo "$SECRET"; echo $SECRET; env printf '%q\n' "$SECRET"; set -x; : "$SECRET" "x$SECRET" $SECRET; A=$SECRET;`
	scripts := map[string]string{
		"dash": everyShell,
		"bash": everyShell + `declare -p SECRET; printf '%q\n' "$SECRET"; echo "${SECRET@Q}"; bash -xc ": ${SECRET@Q}"`,
	}
	for shell, script := range scripts {
		if _, err := exec.LookPath(shell); err != nil {
			t.Skipf("%s is not installed", shell)
		}
		// Only the secrets have a J, so none may be left.
		for _, secret := range []string{
			"J'JJ", "'J''JJ'", `J"\$x\\JJ\`, "J`!*(&;#~ JJ", "J\nJ'\n\n  JJ", "J\t\r\n\x1b\x01\x7fJJ", "éJ'ü\xffJJ", `J\nJ\101$'JJ`, `JJJJJJJJ\eJ\0101\cJ`,
		} {
			for _, locale := range []string{"C", "C.UTF-8"} {
				command := exec.CommandContext(t.Context(), shell, "-c", script)
				command.Env = []string{"SECRET=" + secret, "LC_ALL=" + locale, "PATH=" + os.Getenv("PATH")}
				command.Dir = "/"
				printed := assert.Must(command.CombinedOutput())
				var out bytes.Buffer
				m := newMasker(&out, []string{secret})
				for part := range slices.Chunk(printed, 1) {
					assert.Must(m.Write(part))
				}
				assert.Equal(t, "flushing", m.flush(), nil)
				assert.Equal(t, "in one piece", Mask(string(printed), []string{secret}), out.String())
				if log := strings.ReplaceAll(out.String(), os.Getenv("PATH"), ""); strings.Contains(log, "J") || strings.Count(log, masked) < 8 {
					t.Errorf("%q in %s with %s:\n%s", secret, shell, locale, log)
				}
			}
		}
	}
}

func TestTextThatOnlyResemblesASecretStays(t *testing.T) {
	const text = `its it"s it\ns 'it' s`
	assert.Equal(t, "the text", Mask(text, []string{"it's"}), text)
}

func BenchmarkMasking(b *testing.B) {
	m := newMasker(io.Discard, []string{"token-1234567890", "example's password"})
	data := bytes.Repeat([]byte("ok  \texample.com/shop/internal/checkout\t0.012s\n"), 700)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		assert.Must(m.Write(data))
	}
}
