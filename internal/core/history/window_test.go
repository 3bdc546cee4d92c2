package history

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/samples"
	"github.com/scheduler/scheduler/types"
)

func day(n int) time.Time { return time.Unix(1.7e9, 0).AddDate(0, 0, n) }

// graphOf reads a list of commits such as "a 1, b 2 a". Each has its ID, its day, and then its parents.
func graphOf(text string) *Graph {
	var g Graph
	for commit := range strings.SplitSeq(text, ",") {
		words := strings.Fields(commit)
		n, _ := strconv.Atoi(words[1])
		g.Add(types.CommitID(words[0]), ids(words[2:]), day(n))
	}
	return &g
}

func ids(words []string) (all []types.CommitID) {
	for _, word := range words {
		all = append(all, types.CommitID(word))
	}
	return all
}

// describe writes a boundary as (id), a past commit as [id], a head as id! and a commit off main as id~.
func describe(w Window) string {
	var words []string
	for _, c := range w.Commits {
		word := fmt.Sprintf(map[Role]string{Scheduled: "%s", Boundary: "(%s)", Past: "[%s]"}[c.Role], c.ID)
		if c.Head {
			word += "!"
		}
		if !c.OnMain {
			word += "~"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestWindow(t *testing.T) {
	const line = "a 1, b 2 a, c 3 b, d 4 c, e 5 d"
	const merge = "a 1, b 2 a, s 1 a, t 1 s, c 3 b, m 9 c t, e 9 m"
	const fork = line + ", x 6 b, y 7 x"
	at := func(head types.CommitID, least int) []Branch { return []Branch{{head, least}} }
	for name, c := range map[string]struct {
		graph string
		query Query
		want  string
	}{
		"by count":                     {line, Query{Branches: at("e", 2)}, "d e!"},
		"by age, the start included":   {line, Query{Branches: at("e", 1), Since: day(3)}, "c d e!"},
		"the count is more":            {line, Query{Branches: at("e", 4), Since: day(5)}, "b c d e!"},
		"the past":                     {line, Query{Branches: at("e", 2), KeepPast: true}, "[a] [b] [c] d e!"},
		"a range":                      {line, Query{Branches: at("d", math.MaxInt), After: "b"}, "(b) c d!"},
		"an empty range":               {line, Query{Branches: at("b", math.MaxInt), After: "d"}, ""},
		"a range across a fork":        {fork, Query{Branches: at("y", math.MaxInt), After: "e"}, "(b) x y!"},
		"as young as its merge":        {merge, Query{Branches: at("e", 0), Since: day(8)}, "(a) s t m e!"},
		"what an older commit merged":  {merge, Query{Branches: at("e", 1)}, "e!"},
		"one wrong date is no end":     {"a 8, b 0 a, c 9 b", Query{Branches: at("c", 0), Since: day(8)}, "a b c!"},
		"two branches":                 {fork, Query{Branches: []Branch{{"e", 0}, {"y", 0}}, Since: day(4), Main: "e"}, "(b) d e! x~ y!~"},
		"a branch behind main":         {line, Query{Branches: []Branch{{"e", 1}, {"b", 2}}}, "a b! e!"},
		"a stale branch":               {fork, Query{Branches: []Branch{{"y", 0}, {"e", 0}}, Since: day(6)}, "x y!"},
		"main stays old when merged":   {fork + ", z 8 y e", Query{Branches: []Branch{{"e", 1}, {"z", 0}}, Since: day(8)}, "e! (y) z!"},
		"main need not be watched":     {fork, Query{Branches: at("y", 3), Main: "e"}, "b x~ y!~"},
		"a head that is not there yet": {line, Query{Branches: at("nowhere", 3)}, ""},
	} {
		if got := describe(graphOf(c.graph).Window(c.query)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAWindowHasALimit(t *testing.T) {
	var g Graph
	head := types.CommitID("")
	for i := range MaxCommits + 50 {
		parent := head
		head = types.CommitID(strconv.Itoa(i))
		g.Add(head, []types.CommitID{parent}, day(0))
	}
	w := g.Window(Query{Branches: []Branch{{head, math.MaxInt}}})
	if len(w.Commits) != MaxCommits || !w.Truncated || w.Commits[MaxCommits-1].ID != head {
		t.Errorf("%d commits, truncated: %v", len(w.Commits), w.Truncated)
	}
}

func TestPruneKeepsWhatTheHeadsReach(t *testing.T) {
	g := graphOf("a 1, b 2 a, x 3 a, y 4 x")
	g.Prune([]types.CommitID{"b", "gone"})
	if len(g.nodes) != 2 || !g.Has("a") {
		t.Errorf("%d commits are left", len(g.nodes))
	}
}

func TestWindowsOfARealGraphWithMerges(t *testing.T) {
	data, err := os.ReadFile(samples.Path(t, "commits/commits-skia-android-fork.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	var g Graph
	var head types.CommitID
	for _, line := range slices.Backward(strings.Split(strings.TrimSpace(string(data)), "\n")[1:]) {
		fields := strings.Split(line, "\t")
		seconds, _ := strconv.ParseInt(fields[2], 10, 64)
		head = types.CommitID(fields[0])
		g.Add(head, ids(strings.Fields(fields[1])), time.Unix(seconds, 0))
	}
	base := g.nodes[head]
	for count := 1; firstParent(base) != nil && count <= 40; count++ {
		base = firstParent(base)
		want := len(reach([]*node{g.nodes[head]}, 0)) - len(reach([]*node{base}, 0))
		got, seen := 0, map[types.CommitID]bool{}
		for _, c := range slices.Backward(g.Window(Query{Branches: []Branch{{head, count}}}).Commits) {
			if slices.ContainsFunc(c.Parents, func(parent types.CommitID) bool { return seen[parent] }) {
				t.Fatalf("%s comes before its parent", c.ID)
			}
			seen[c.ID] = true
			if c.Role == Scheduled {
				got++
			}
		}
		if got != want {
			t.Errorf("the last %d commits brought %d, not %d", count, want, got)
		}
	}
}
