package testreport

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLongNamesStayDistinct(t *testing.T) {
	long := "test_x[" + strings.Repeat("é", maxNameBytes)
	cases := mustRead(t, suite(fmt.Sprintf(`<testcase classname="test_a" name="%s1]"/><testcase classname="test_a" name="%[1]s2]"/>`, long)), Options{}).Cases
	if cases[0].Name == cases[1].Name {
		t.Errorf("both names are %q", cases[0].Name)
	}
	for _, c := range cases {
		if len(c.Name) > maxNameBytes || !utf8.ValidString(string(c.Name)) || c.Selector != "test_a.py::test_x" {
			t.Errorf("the name %q has %d bytes, and the selector %q", c.Name, len(c.Name), c.Selector)
		}
	}
}

func TestLongMessagesKeepTheirCause(t *testing.T) {
	filler := strings.Repeat("filler\n", 50_000)
	for _, text := range []string{
		suite(`<testcase name="a"><failure message="one">two` + "\n" + filler + `three</failure></testcase>`),
		events("run TestA", "output TestA one", "output TestA "+filler, "output TestA two", "output TestA panic: three", "output TestA "+filler),
		"1..1\nnot ok 1\n# one\n# two\n" + strings.ReplaceAll(filler, "filler", "# filler") + "# three\n",
	} {
		message := mustRead(t, text, Options{}).Cases[0].Message
		if len(message) > maxMessageBytes || !strings.Contains(message, "one") || !strings.Contains(message, "two") || !strings.Contains(message, "three") {
			t.Errorf("the message has %d bytes: %q", len(message), strings.ReplaceAll(message, "filler\n", ""))
		}
	}
}

func TestManyMessagesAreBrief(t *testing.T) {
	failure := `<testcase name="a"><failure>` + strings.Repeat("x", maxMessageBytes) + `</failure></testcase>`
	cases := mustRead(t, suite(strings.Repeat(failure, maxAllMessagesBytes/maxMessageBytes+2)), Options{}).Cases
	if first, last := len(cases[0].Message), len(cases[len(cases)-1].Message); first != maxMessageBytes || last == 0 || last > briefMessageBytes {
		t.Errorf("the first message has %d bytes and the last %d", first, last)
	}
}

// TestSecretsAreMaskedBeforeShortening puts secrets all over long texts, so that every cut goes through one.
func TestSecretsAreMaskedBeforeShortening(t *testing.T) {
	const secret = "QZ&QZQZQZQZQZ"
	options := Options{Mask: func(text string) string { return strings.ReplaceAll(text, secret, "***") }}
	long := strings.Repeat(secret, 20_000)
	escaped := strings.ReplaceAll(long, "&", "&amp;")
	for _, text := range []string{
		suite(`<testcase classname="` + escaped + `" name="a" file="` + escaped + `"><failure message="` + escaped + `">` + escaped + `</failure></testcase>`),
		suite(`<testcase name="a"><failure>QZ&amp;QZ&#27;[1mQZQZQZQZ</failure></testcase>`),
		events("run Test"+long, "output - "+long, "output - panic: "+long),
		// Go divides a long line among several events.
		events("run TestA") + `{"Action":"output","Package":"p","Test":"TestA","Output":"QZ\u0026QZ"}` + "\n" + events("output TestA QZQZQZQZ"),
		"not ok 1 - " + long + "\n# " + long + "\nBail out! " + long,
	} {
		if got := fmt.Sprint(mustRead(t, text, options)); strings.ContainsAny(got, "QZ") || !strings.Contains(got, "***") {
			t.Errorf("%.60q gave %q", text, strings.ReplaceAll(got, "***", ""))
		}
	}
}

func TestLimits(t *testing.T) {
	longLine := strings.Repeat("x", maxLineBytes)
	for _, c := range []struct {
		want        string
		start, part string
		times       int
		slow        bool
	}{
		{"line 1: elements are nested more than 100 deep", "", "<testsuite>", maxDepth + 1, false},
		{"line 2: subtests are nested more than 100 deep", "1..1\n" + strings.Repeat(" ", tapIndent*maxDepth), "ok 1\n", 1, false},
		{"line 2: the line is longer than 1 MiB", "1..1\nok 1 - ", longLine, 2, false},
		{"line 1: the line is longer than 1 MiB", `{"Action":"output","Output":"`, longLine, 2, false},
		{"line 1: a tag or a text is longer than 64 MiB", "<testsuite>", longLine, 65, true},
		{"line 1000001: the report has more than 1000000 cases", "", "ok\n", maxCases + 1, true},
		{"line 1: the tests' names add up to more than 256 MiB", `<testsuite name="` + longLine + `">`, `<testcase name="a"/>`, 257, true},
	} {
		t.Run(c.want, func(t *testing.T) {
			if c.slow && testing.Short() {
				t.Skip("reads a very large report")
			}
			report, _, err := Read(strings.NewReader(c.start+strings.Repeat(c.part, c.times)), Options{})
			if err == nil || err.Error() != c.want || !report.Incomplete {
				t.Errorf("the error is %v, and incomplete is %v", err, report.Incomplete)
			}
		})
	}
}

func TestSizeLimit(t *testing.T) {
	const text = "1..1\nok 1\n"
	for left, wantError := range map[int]bool{len(text): false, len(text) - 1: true} {
		_, err := io.ReadAll(&sizeLimiter{reader: strings.NewReader(text), left: int64(left)})
		if (err != nil) != wantError {
			t.Errorf("with a limit of %d bytes, the error is %v", left, err)
		}
	}
}

// BenchmarkRead reads reports of 100,000 tests, of which one in a hundred fails.
func BenchmarkRead(b *testing.B) {
	const tests = 100_000
	var junit, goTest, tap strings.Builder
	junit.WriteString(`<testsuites><testsuite name="pytest">`)
	for i := range tests {
		failure, action, point := "", "pass", "ok"
		if i%100 == 0 {
			failure, action, point = `<failure message="assert 2 == 3">`+strings.Repeat("a line of the stack\n", 40)+"</failure>", "fail", "not ok"
		}
		fmt.Fprintf(&junit, `<testcase classname="tests.test_module%d.TestCart" name="test_total[%d]" time="0.012">%s</testcase>`, i/100, i, failure)
		fmt.Fprintf(&tap, "%s %d - the cart adds up %d items\n", point, i+1, i)
		prefix := fmt.Sprintf(`{"Time":"2026-01-01T10:00:00.123456789Z","Package":"example.com/shop/package%d"`, i/100)
		fmt.Fprintf(&goTest, `%[1]s,"Action":"run","Test":"TestTotal%[2]d"}
%[1]s,"Action":"output","Test":"TestTotal%[2]d","Output":"=== RUN   TestTotal%[2]d\n"}
%[1]s,"Action":"output","Test":"TestTotal%[2]d","Output":"--- %[4]s: TestTotal%[2]d (0.01s)\n"}
%[1]s,"Action":"%[3]s","Test":"TestTotal%[2]d","Elapsed":0.01}
`, prefix, i, action, strings.ToUpper(action))
		if i%100 == 99 {
			goTest.WriteString(prefix + `,"Action":"fail"}` + "\n")
		}
	}
	junit.WriteString("</testsuite></testsuites>")
	fmt.Fprintf(&tap, "1..%d\n", tests)
	for format, text := range map[Format]string{JUnit: junit.String(), GoTestJSON: goTest.String(), TAP: tap.String()} {
		b.Run(string(format), func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				if report := mustRead(b, text, Options{}); len(report.Cases) != tests || report.Incomplete {
					b.Fatalf("read %d cases, and incomplete is %v", len(report.Cases), report.Incomplete)
				}
			}
		})
	}
}
