package shell

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

var valuesPerScript = flag.Int("values", 12, "how many random values to try in each script")

// template puts a value in place of each VALUE in a script.
func template(script, value string) Template {
	texts := strings.Split(script, "VALUE")
	t := Template{Tail: texts[len(texts)-1]}
	for _, before := range texts[:len(texts)-1] {
		t.Substitutions = append(t.Substitutions, Substitution{Before: before, Name: "NAME", Value: value})
	}
	return t
}

// expectOutput runs a script in sh, and in Bash as sh if that is installed. The script must make no file.
func expectOutput(t *testing.T, dir, script, want string) {
	t.Helper()
	for _, argv := range [][]string{{"sh"}, {"bash", "--posix"}} {
		if _, err := exec.LookPath(argv[0]); err != nil && argv[0] == "bash" {
			continue
		}
		command := exec.Command(argv[0], append(argv[1:], "-c", script)...)
		command.Dir = dir
		got, err := command.Output()
		files, _ := os.ReadDir(dir)
		if err != nil || string(got) != want || len(files) > 0 {
			t.Fatalf("%s ran\n%s\ngot %q, the error %v and the files %v\nwant %q", argv[0], script, got, err, files, want)
		}
	}
}

// fillIn returns an expected output. VALUE is replaced by the value itself, QUOTED by the form that it has
// in a here-document, and INDOUBLE by that form between double quotes.
func fillIn(want, value string) string {
	quoted, inDouble := value, value
	if !isPlain(value) {
		quoted = Quote(value)
		inDouble = `"` + quoted + `"`
	}
	return strings.NewReplacer("VALUE", value, "QUOTED", quoted, "INDOUBLE", inDouble).Replace(want)
}

func randomValue(random *rand.Rand) string {
	pieces := []string{
		"a", " ", "\t", "\n", "'", `"`, `\`, "$", "`", ";", "(", ")", "{", "}", "*", "#", "<", "&", "~", "é", "END", "\nEND\n",
		"$(>made)", "`>made`", ";>made;", "\n>made\n", "$HOME", "\\\n",
	}
	var value strings.Builder
	for range 1 + random.IntN(5) {
		value.WriteString(pieces[random.IntN(len(pieces))])
	}
	return value.String()
}

func TestAValueStaysTextInARealShell(t *testing.T) {
	for name, c := range map[string]struct {
		script, want string
		// mayRefuse is set where some values have no safe form.
		mayRefuse bool
	}{
		"unquoted":                        {script: `printf %s [VALUE]`, want: "[VALUE]"},
		"single quotes":                   {script: `printf %s '[VALUE]' '\VALUE' '$VALUE'`, want: `[VALUE]\VALUE$VALUE`},
		"double quotes":                   {script: `printf %s "it's VALUE"`, want: "it's VALUE"},
		"substitution":                    {script: `printf %s "$(printf %s VALUE 'VALUE' "VALUE".)"`, want: "VALUEVALUEVALUE."},
		"case in a substitution":          {script: `printf %s "$(case a in a) printf %s VALUE.;; esac)"`, want: "VALUE."},
		"backquotes":                      {script: "x=`printf %s VALUE 'VALUE' \"VALUE\".`; printf %s \"$x\"", want: "VALUEVALUEVALUE."},
		"quoted backquotes":               {script: "printf %s \"`printf %s VALUE 'VALUE'.`\"", want: "VALUEVALUE."},
		"nested backquotes":               {script: "x=`y=\\`printf %s VALUE.\\`; printf %s \"$y\"`; printf %s \"$x\"", want: "VALUE."},
		"comments":                        {script: "# it's VALUE\nprintf %s VALUE;#\"VALUE\n# VALUE", want: "VALUE"},
		"default":                         {script: `x=${u:-VALUE}; printf %s "$x" "${u:-VALUE}" "${u:-"VALUE"}"`, want: "VALUEVALUEVALUE"},
		"pattern":                         {script: `x=VALUE.; printf %s "${x#VALUE}"; case VALUE in VALUE) printf same; esac`, want: ".same"},
		"here-document":                   {script: "cat <<END\nVALUE\nit is \"VALUE\"\nEND\nprintf %s VALUE", want: "QUOTED\nit is \"INDOUBLE\"\nVALUE"},
		"here-document without tabs":      {script: "cat <<-END\n\tVALUE\n\tEND", want: "QUOTED\n"},
		"here-document with expansions":   {script: "cat <<END\n$(printf %s VALUE.) `printf %s 'VALUE'.` ${u:-VALUE}\nEND", want: "VALUE. VALUE. VALUE\n"},
		"here-document in substitution":   {script: "x=$(cat <<END\nVALUE.\nEND\n); printf %s \"$x\"", want: "QUOTED."},
		"here-document of prose":          {script: "cat <<END\nit's VALUE\nEND", want: "it's QUOTED\n"},
		"here-document that is run later": {script: "x=$(cat <<END\nprintf %s VALUE 'VALUE' \"VALUE\"\nEND\n); eval \"$x\"", want: "VALUEVALUEVALUE"},
		"literal one that is run later":   {script: "f() { cat <<'END'\nprintf %s VALUE 'VALUE'\nEND\n}; eval \"$(f)\"", want: "VALUEVALUE", mayRefuse: true},
		"two here-documents":              {script: "cat <<'A'; cat <<END\n'\nA\nVALUE\nEND", want: "'\nQUOTED\n"},
		"literal here-document":           {script: "cat <<'END'\nVALUE\n$x \\VALUE\nEND", want: "QUOTED\n$x \\QUOTED\n", mayRefuse: true},
		"literal one without tabs":        {script: "cat <<-\\END\n\tVALUE\n\tEND", want: "QUOTED\n", mayRefuse: true},
		"literal one in substitution":     {script: "x=$(cat <<\"END\"\nVALUE.\nEND\n); printf %s \"$x\"", want: "QUOTED.", mayRefuse: true},
		"literal one in backquotes":       {script: "x=`cat <<'END'\nVALUE.\nEND\n`; printf %s \"$x\"", want: "QUOTED.", mayRefuse: true},
		"script for a second shell":       {script: "sh <<'END'\nprintf %s VALUE \"VALUE\"\nEND", want: "VALUEVALUE", mayRefuse: true},
		"script piped to a second shell":  {script: "cat <<END | env sh\nprintf %s 'VALUE' \"\\$(printf %s VALUE.)\"\nEND", want: "VALUEVALUE.", mayRefuse: true},
		"here-document without an end":    {script: "printf %s VALUE && cat <<END\nVALUE\n END\n", want: "VALUEQUOTED\n END\n"},
		"carriage return":                 {script: "cat <<END\nEND\r\nVALUE\nEND", want: "END\r\nQUOTED\n"},
		"before a syntax error":           {script: "printf %s \"VALUE\"; exit\n) ' (", want: "VALUE"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			random := rand.New(rand.NewPCG(1, uint64(len(c.script))))
			values := []string{"END", "test[os=Linux]", "fix$(>made)"}
			for range *valuesPerScript {
				values = append(values, randomValue(random))
			}
			for _, value := range values {
				script, err := template(c.script, value).Script()
				if err == nil {
					expectOutput(t, dir, script, fillIn(c.want, value))
				} else if !c.mayRefuse || value == "test[os=Linux]" {
					t.Fatalf("%q: %v", value, err)
				}
			}
		})
	}
}

func TestTheTextBeforeAValueDoesNotJoinIt(t *testing.T) {
	const value = "a (b)"
	for text, want := range map[string]string{
		`x=1; printf %s $xVALUE "$xVALUE" "$VALUE" "\VALUE" \\VALUE \$VALUE`: `1VALUE1VALUE$VALUE\VALUE\VALUE$VALUE`,
		"x=1; cat <<END\n$xVALUE \\VALUE \\$VALUE\nEND":                      "1QUOTED \\QUOTED $QUOTED\n",
	} {
		script, err := template(text, value).Script()
		if err != nil {
			t.Fatal(err)
		}
		expectOutput(t, t.TempDir(), script, fillIn(want, value))
	}
}

// These texts are part of reuse keys, so a change to them makes idempotent tasks run again.
func TestQuotedFormsAreStable(t *testing.T) {
	for _, c := range []struct{ script, value, want string }{
		{`a VALUE 'VALUE' "VALUE" # VALUE`, "it's", `a 'it'\''s' '''it'\''s''' ""'it'\''s'"" # 'it'\''s'`},
		{"a \"$(b VALUE)\" `c VALUE` ${d:-VALUE}", "x y", "a \"$(b 'x y')\" `c 'x y'` ${d:-'x y'}"},
		{"bash <<END\na VALUE\nEND", "x y", "bash <<END\na 'x y'\nEND"},
		{"a=(VALUE); [[ VALUE ]] && b <(c VALUE)", "x y", "a=('x y'); [[ 'x y' ]] && b <(c 'x y')"},
		{"((a VALUE); b)", "x y", "((a 'x y'); b)"},
		{"a $((VALUE + 1)) <<END\nVALUE\nEND", "12", "a $((12 + 1)) <<END\n12\nEND"},
		{"a <<'END_VALUE'\nb\nEND_VALUE\nc <<VALUE\nVALUE", "12", "a <<'END_12'\nb\nEND_12\nc <<12\n12"},
		{"a VALUE 'VALUE'", "", "a  ''"},
		{") cat <<END\nVALUE", "refs/heads/main", ") cat <<END\nrefs/heads/main"},
	} {
		if got, err := template(c.script, c.value).Script(); err != nil || got != c.want {
			t.Errorf("%s: got %s and the error %v, want %s", c.script, got, err, c.want)
		}
	}
}

func TestAPlainValueDoesNotKeepTheScriptFromBeingParsed(t *testing.T) {
	got, err := Template{Substitutions: []Substitution{
		{Before: "a ${", Name: "PLAIN", Value: "b"},
		{Before: "} ", Name: "OTHER", Value: "x y"},
	}}.Script()
	if want := "a ${b} 'x y'"; err != nil || got != want {
		t.Errorf("got %s and the error %v, want %s", got, err, want)
	}
}

func TestAValueWithoutASafeFormIsRefused(t *testing.T) {
	for _, c := range []struct {
		script, value string
		want          error
	}{
		{") a VALUE", "x y", errUnknownContext},
		{"cat <<VALUE\na\nVALUE", "x y", errUnknownContext},
		{`a $'\'' VALUE \'`, "x y", errUnknownContext},
		{`a "${u:-'VALUE'}"`, "x y", errUnknownContext},
		{strings.Repeat("(", 1<<20) + "VALUE", "x y", errUnknownContext},
		{"a $((VALUE))", "x[$(b)]", errNotText},
		{`a \VALUE`, "x y", errAfterEscape},
		{`a $VALUE`, "x y", errAfterEscape},
		{"cat <<END\n$VALUE\nEND", "(b)", errAfterEscape},
		{"cat <<'END'\nVALUE\nEND", "END", errLiteralHeredoc},
		{"cat <<'END'\nEVALUEVALUED\nEND", "\nEN", errLiteralHeredoc},
		{"sh <<'END'\na $((VALUE))\nEND", "x y", errSecondShell},
		{"cat <<'END'\nVALUE\nEND", "E${EXECUTABLE_SUFFIX}ND", errExecutorVariable},
	} {
		if got, err := template(c.script, c.value).Script(); !errors.Is(err, c.want) {
			t.Errorf("%.80s: got %.80s and the error %v, want the error %v", c.script, got, err, c.want)
		}
	}
}

func FuzzScript(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("a VALUE \"`b 'VALUE'`\" ${c:-VALUE} <<END | sh # VALUE\nVALUE\nEND", "it's")
	fuzz.Fuzz(func(t *testing.T, script, value string) {
		if got, err := template(script, value).Script(); err != nil && got != "" {
			t.Errorf("got both %q and the error %v", got, err)
		}
	})
}
