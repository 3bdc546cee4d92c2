package testreport

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

func FuzzJUnit(f *testing.F) { fuzzFormat(f, recordedTexts(f, "xml")...) }

func FuzzGoTestJSON(f *testing.F) { fuzzFormat(f, recordedTexts(f, "jsonl")...) }

func FuzzTAP(f *testing.F) {
	fuzzFormat(f, append(recordedTexts(f, "tap"), "not ok 1 - a {\n    ok 1 # time=1s\n    1..1\n}\n1..1\n")...)
}

func FuzzTRX(f *testing.F) {
	fuzzFormat(f, trx(`<UnitTestResult testId="1" testName="a" outcome="Failed" duration="00:00:01.5"><InnerResults>`+
		`<UnitTestResult testName="b"><Output><ErrorInfo><Message>m</Message></ErrorInfo></Output></UnitTestResult></InnerResults></UnitTestResult>`,
		`<UnitTest id="1"><TestMethod className="C" name="a"/></UnitTest>`+
			`<ResultSummary outcome="Aborted"><RunInfo outcome="Error"><Text>t</Text></RunInfo></ResultSummary>`))
}

func recordedTexts(f *testing.F, extension string) (texts []string) {
	for _, name := range recorded(f, extension) {
		texts = append(texts, readFile(f, filepath.Join("testdata", name)))
	}
	return texts
}

// fuzzFormat checks what Read promises for any input, and that the result does not depend on how the input arrives.
func fuzzFormat(f *testing.F, seeds ...string) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 20
	for i, seed := range seeds {
		fuzz.Add(seed, i%4 == 3)
	}
	fuzz.Fuzz(func(t *testing.T, text string, inLog bool) {
		report, format, err := Read(strings.NewReader(text), Options{InLog: inLog})
		if err != nil && (!report.Incomplete || !errors.As(err, new(*ContentError))) || err == nil && format == "" {
			t.Errorf("the error is %#v, the format %q, and incomplete is %v", err, format, report.Incomplete)
		}
		checkTexts(t, report)
		again, _, errAgain := Read(iotest.OneByteReader(strings.NewReader(text)), Options{InLog: inLog})
		if !reflect.DeepEqual(report, again) || !reflect.DeepEqual(err, errAgain) {
			t.Errorf("read at once: %q, %v\nread byte by byte: %q, %v", outline(report), err, outline(again), errAgain)
		}
	})
}

func checkTexts(t *testing.T, report testresult.Report) {
	t.Helper()
	check := func(text string, minBytes, maxBytes int, allowed string) {
		t.Helper()
		isForbidden := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune(allowed, r) }
		if len(text) < minBytes || len(text) > maxBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, isForbidden) {
			t.Errorf("%q is not clean text of %d to %d bytes", text, minBytes, maxBytes)
		}
	}
	for _, c := range report.Cases {
		check(string(c.Name), 1, maxNameBytes, "")
		check(c.Selector, 1, maxNameBytes, "")
		check(c.File, 0, maxNameBytes, "")
		check(c.Message, 0, maxMessageBytes, "\n\t")
		if c.Status == testresult.Absent || c.Duration < 0 || c.Message != "" && c.Status < testresult.Flaky {
			t.Errorf("the case %+v is not consistent", c)
		}
	}
	for _, e := range report.Errors {
		check(e.Name, 1, maxNameBytes, "")
		check(e.Message, 0, maxMessageBytes, "\n\t")
	}
}

// FuzzMessage checks that whatever a failing test prints, its failure and the next test are still read.
func FuzzMessage(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 5
	for _, seed := range []string{"\x1b[31m\x00\xff", "&#27;]]>", "...\nok 2\nBail out!", "FAIL\tp", "panic: x", `{"Action":"pass","Package":"p","Test":"TestA"}`} {
		fuzz.Add(seed)
	}
	fuzz.Fuzz(func(t *testing.T, message string) {
		var escaped bytes.Buffer
		if err := xml.EscapeText(&escaped, []byte(message)); err != nil {
			t.Fatal(err)
		}
		output, err := json.Marshal(goEvent{Action: "output", Package: "p", Test: "TestA", Output: message})
		if err != nil {
			t.Fatal(err)
		}
		raw := strings.ReplaceAll(message, "]]>", "]]]]><![CDATA[>")
		for _, text := range []string{
			suite(`<testcase name="a"><failure message="` + escaped.String() + `"><![CDATA[` + raw + `]]></failure></testcase><testcase name="b"/>`),
			trx(`<UnitTestResult outcome="Failed"><ErrorInfo><Message><![CDATA[`+raw+`]]></Message></ErrorInfo></UnitTestResult><UnitTestResult outcome="Passed"/>`, ""),
			events("run TestA") + string(output) + "\n" + events("fail TestA", "pass TestB", "output - FAIL", "fail -"),
			"1..2\nnot ok 1\n  ---\n  error: |\n    " + strings.ReplaceAll(message, "\n", "\n    ") + "\n  ...\nok 2\n",
		} {
			report := mustRead(t, text, Options{})
			checkTexts(t, report)
			if report.Count() != (testresult.Counts{Passed: 1, Failed: 1}) || report.Incomplete || len(report.Errors) > 0 {
				t.Errorf("%q reads as %q", text, outline(report))
			}
		}
	})
}
