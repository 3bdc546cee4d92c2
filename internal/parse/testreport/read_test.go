package testreport

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

// outline puts a report in one line, such as "passed a; failed b (message); error c (message); incomplete".
func outline(report testresult.Report) string {
	var parts []string
	add := func(word, name, message string) {
		if message != "" {
			name += " (" + message + ")"
		}
		parts = append(parts, word+" "+name)
	}
	for _, c := range report.Cases {
		add(statusWord(c.Status), string(c.Name), c.Message)
	}
	for _, e := range report.Errors {
		add("error", e.Name, e.Message)
	}
	if report.Incomplete {
		parts = append(parts, "incomplete")
	}
	return strings.Join(parts, "; ")
}

// example is a report with its outline. If the report is bad, the outline ends in "; " and the error.
type example struct{ name, text, want string }

func checkExamples(t *testing.T, options Options, examples []example) {
	t.Helper()
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			report, _, err := Read(strings.NewReader(e.text), options)
			got := outline(report)
			if err != nil {
				got += "; " + err.Error()
			}
			if got != e.want {
				t.Errorf("\ngot  %q\nwant %q", got, e.want)
			}
		})
	}
}

// events writes lines such as "fail TestA" and "output TestA text" as the events of the package p. The test "-" is none.
func events(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		action, rest, _ := strings.Cut(line, " ")
		test, output, _ := strings.Cut(rest, " ")
		fmt.Fprintf(&text, `{"Action":%q,"Package":"p","Test":%q,"Output":%q}`+"\n", action, strings.TrimPrefix(test, "-"), output+"\n")
	}
	return text.String()
}

func suite(cases string) string { return "<testsuite>" + cases + "</testsuite>" }

const tapWithoutPlan = "error TAP (The report has no plan, such as 1..5, so it may be cut off.); incomplete"

func TestUnrecognised(t *testing.T) {
	const neither = `incomplete; line 1: the report is not JUnit XML, TRX, TAP or the output of "go test -json"`
	checkExamples(t, Options{}, []example{
		{"empty", " \n", "incomplete; the report is empty"},
		{"go test without -json", "ok  \tshop\t0.1s\n", neither},
		{"other JSON", `{"Action":"start","User":"u"}`, neither},
		{"binary", "\x1f\x8b\x08\x00\x00\x00\xff", neither},
		{"other XML", "<?xml version='1.0'?>\n<coverage/>",
			"incomplete; line 2: the root element is <coverage>, but JUnit XML has <testsuites> or <testsuite>, and TRX has <TestRun>"},
		{"only a declaration", "<?xml version='1.0'?>", "incomplete; line 1: the report has no XML element"},
		{"unknown encoding", "<?xml version='1.0' encoding='runes'?><testsuite/>", `incomplete; line 1: the encoding "runes" is not known`},
	})
}

func TestLogs(t *testing.T) {
	checkExamples(t, Options{InLog: true}, []example{
		{"no report", "<building>\nok done\n", `incomplete; the log has neither TAP nor the output of "go test -json"`},
		{"Go among other output", "<building>\nok 1 step\n{\"level\":1}\n" + events("run TestA") + "50%..." + events("fail TestA", "fail -") + "done",
			"failed p::TestA"},
		{"TAP among other output", "ok to start\n\x1b[32mok\x1b[0m 1 - a\nnoise\nok 2 - b\n1..2\nok bye\n", "passed a; passed b"},
		{"TAP without numbers", "1..2\nok - a\nnot ok - b\nok bye\n", "passed a; failed b"},
		{"both formats", events("pass TestA", "pass -") + "1..1\nnot ok 1 - b\n", "passed p::TestA; failed b"},
		{"a long line of other output", strings.Repeat("x", 3*maxLineBytes) + "\n1..1\nok 1 - a\n", "passed a"},
	})
}

func TestEncodingsReadAlike(t *testing.T) {
	encode := func(e encoding.Encoding) func(string) string {
		return func(text string) string {
			encoded, err := e.NewEncoder().String(text)
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		}
	}
	for _, name := range recorded(t, "jsonl", "tap", "xml") {
		text, want := readFile(t, filepath.Join("testdata", name)), readRecorded(t, name)
		for variant, convert := range map[string]func(string) string{
			"CRLF":                 func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
			"UTF-8 with BOM":       encode(unicode.UTF8BOM),
			"UTF-16LE":             encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
			"UTF-16BE":             encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
			"UTF-16LE without BOM": encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
			"UTF-16BE without BOM": encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		} {
			if diff := cmp.Diff(want, mustRead(t, convert(text), Options{})); diff != "" {
				t.Errorf("%s in %s (-want +got):\n%s", name, variant, diff)
			}
		}
	}
	declared := func(label, name string) string {
		return `<?xml version="1.0" encoding="` + label + `"?>` + suite(`<testcase name="`+name+`"/>`)
	}
	checkExamples(t, Options{}, []example{
		{"Latin-1", encode(charmap.ISO8859_1)(declared("ISO-8859-1", "café")), "passed café"},
		{"Shift JIS", encode(japanese.ShiftJIS)(declared("Shift_JIS", "合計")), "passed 合計"},
		{"UTF-16", encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM))(declared("UTF-16", "café")), "passed café"},
		{"UTF-8 that claims to be UTF-16", declared("utf-16", "café"), "passed café"},
		{"UTF-8 that claims to be ASCII, with a BOM", "\ufeff" + declared("us-ascii", "café"), "passed café"},
	})
}

// TestCutOffReportIsNeverComplete cuts real reports short. One that has lost a case must not pass for complete.
func TestCutOffReportIsNeverComplete(t *testing.T) {
	for _, name := range []string{"pytest.xml", "go-alone.jsonl", "node-alone.tap"} {
		text, whole := readFile(t, filepath.Join("testdata", name)), readRecorded(t, name)
		for end := range len(text) {
			report, _, _ := Read(strings.NewReader(text[:end]), Options{})
			if !report.Incomplete && report.Count() != whole.Count() {
				t.Fatalf("the first %d bytes of %s read as the complete report %q", end, name, outline(report))
			}
		}
	}
}

func TestReadErrorIsPassedOn(t *testing.T) {
	errDisk := errors.New("the disk has failed")
	padding := strings.Repeat("\n", 4*sniffBytes)
	for _, start := range []string{`<testsuite><testcase name="a"/>`, "1..1\nok 1 - a", events("pass TestA")} {
		report, _, err := Read(io.MultiReader(strings.NewReader(start+padding), iotest.ErrReader(errDisk)), Options{})
		if !errors.Is(err, errDisk) || !report.Incomplete || len(report.Cases) != 1 {
			t.Errorf("%q gave %q and error %v, want its case and the disk's error", start, outline(report), err)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		suite(`<testcase name="a" time="0.25"/>`):                      250 * time.Millisecond,
		suite(`<testcase name="a" time="0,25"/>`):                      250 * time.Millisecond,
		suite(`<testcase name="a" time="1,200.5"/>`):                   1200500 * time.Millisecond,
		suite(`<testcase name="a" time="NaN"/>`):                       0,
		suite(`<testcase name="a" time="-1"/>`):                        0,
		suite(`<testcase name="a" time="1e300"/>`):                     0,
		`{"Action":"pass","Package":"p","Test":"TestA","Elapsed":1.5}`: 1500 * time.Millisecond,
		"ok 1 - a # time=12.5ms\n1..1":                                 12500 * time.Microsecond,
		"ok 1 - a\n  ---\n  duration_ms: 3\n  ...\n1..1":               3 * time.Millisecond,
		trx(`<UnitTestResult duration="01:02:03.5000000"/>`, ""):       time.Hour + 123500*time.Millisecond,
	} {
		if got := mustRead(t, text, Options{}).Cases[0].Duration; got != want {
			t.Errorf("the duration in %s is %v, want %v", text, got, want)
		}
	}
}
