package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestTheExampleFindsItsRegression(t *testing.T) {
	t.Parallel()
	example := exec.Command("../../examples/find-regression.sh")
	example.Env = append(os.Environ(), "SCHEDULER="+assert.Must(exec.LookPath("scheduler")))
	out, err := example.Output()
	for _, want := range []string{"<- culprit: Apply the discount first", "by Example <example@example.com>", "> expected 900"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("want %q, got %v and\n%s", want, err, out)
		}
	}
}

// codeBlocks returns a page's fenced code blocks in one language.
func codeBlocks(page, language string) (all []string) {
	text := string(assert.Must(os.ReadFile(filepath.Join("../..", page))))
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		all = append(all, block[1])
	}
	return all
}

func manualPages() (pages []string) {
	for _, path := range assert.Must(filepath.Glob("../../docs/*.md")) {
		pages = append(pages, "docs/"+filepath.Base(path))
	}
	return append(pages, "README.md", "CONTRIBUTING.md")
}

func TestTheManualsFilesAreValid(t *testing.T) {
	// A block that starts with a comment such as "# ci/web.yaml" is a file that the examples may include.
	dir := t.TempDir()
	for _, page := range manualPages() {
		for _, text := range codeBlocks(page, "yaml") {
			if name := regexp.MustCompile(`^# (\w+/[\w/.-]+\.yaml)\n`).FindStringSubmatch(text); name != nil {
				gittest.WriteFiles(t, dir, files{name[1]: text})
			}
		}
	}
	expect := func(what, command, text, want string) {
		gittest.WriteFiles(t, dir, files{"example": text})
		out, err := exec.Command("scheduler", append(strings.Fields(command), filepath.Join(dir, "example"))...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "warning") {
			t.Errorf("%s: want %q, got %v and\n%s", what, want, err, out)
		}
	}
	for _, page := range manualPages() {
		for _, text := range codeBlocks(page, "yaml") {
			if regexp.MustCompile(`(?m)^tasks:`).MatchString(text) {
				expect(page, "validate", text, "is valid")
			} else {
				expect(page, "validate --config", text, "is valid")
			}
		}
	}
	expect("the simulation", "simulate", codeBlocks("docs/simulation.md", "json")[0], `culprit of "test": commit ["b"]`)
	expect("our own tasks", "validate", string(assert.Must(os.ReadFile("../../tasks.yaml"))), "is valid")
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, page := range manualPages() {
		page = filepath.Join("../..", page)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(string(assert.Must(os.ReadFile(page))), -1) {
			text, err := os.ReadFile(filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page))))
			if err != nil || link[2] != "" && !slices.ContainsFunc(strings.Split(string(text), "\n"), func(line string) bool {
				return strings.HasPrefix(line, "#") && strings.Join(strings.Fields(punctuation.ReplaceAllString(strings.ToLower(line), "")), "-") == link[2]
			}) {
				t.Errorf("%s: nothing is at %s", page, link[0])
			}
		}
	}
}

// asPattern turns output that the manual shows into a regular expression. Hashes, IDs and the widths of columns may
// differ, and "…" matches anything.
func asPattern(shown string) *regexp.Regexp {
	pattern := regexp.MustCompile(`\b[0-9a-f]{8}[0-9a-f-]*\b`).ReplaceAllString(regexp.QuoteMeta(strings.TrimSpace(shown)), `[0-9a-f-]+`)
	pattern = regexp.MustCompile(`\s+`).ReplaceAllString(pattern, `\s+`)
	return regexp.MustCompile(`(?s)^\s*` + strings.ReplaceAll(pattern, "…", ".*") + `\s*$`)
}

// The console blocks of each page run in order, against a new service on the example repository.
func TestTheManualsSessionsRunAsShown(t *testing.T) {
	for _, page := range manualPages() {
		sessions := strings.Join(codeBlocks(page, "console"), "")
		if sessions == "" {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			p := newProject(t)
			p.Dir = filepath.Join(p.shared, "shop")
			assert.Must(exec.Command("../../examples/make-shop.sh", p.Dir).Output())
			repo := "url: " + p.Dir
			if page == "docs/merge-queue.md" {
				p.Git("clone", "-q", "--bare", ".", p.Dir+".git")
				p.Git("remote", "add", "origin", p.Dir+".git")
				p.Git("config", "user.name", "Example")
				p.Git("config", "user.email", "example@example.com")
				repo += ".git, queue: true"
			}
			s := p.serve("repos: [{" + repo + "}]")
			proctest.Eventually(t, "all has run", func() bool { return strings.Count(s.runClient(0, "jobs", "--json"), `"finished"`) == 2*9 })
			for _, step := range strings.Split("\n"+strings.ReplaceAll(sessions, "http://127.0.0.1:8080", s.url), "\n$ ")[1:] {
				command, shown, _ := strings.Cut(strings.ReplaceAll(step, "\\\n", ""), "\n")
				shell := exec.Command("sh", "-c", strings.ReplaceAll(command, "scheduler token create", "scheduler token create --data "+p.data))
				shell.Dir, shell.Env = p.Dir, append(os.Environ(), "SCHEDULER_SERVER="+s.url)
				if out, _ := shell.CombinedOutput(); !asPattern(shown).Match(out) {
					t.Errorf("$ %s\nprinted\n%s\nand not\n%s", command, out, shown)
				}
			}
			s.stop()
		})
	}
}
