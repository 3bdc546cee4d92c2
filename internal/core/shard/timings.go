package shard

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// leastCost is added to each test. A report rounds a fast test's time to zero, but many such tests do take time.
const leastCost = time.Millisecond

// Timing is how long one test takes. A list of them, as JSON, is stored and is given to each shard.
type Timing struct {
	Name types.TestName `json:"name"`
	// Selector and File are as in testresult.Test.
	Selector     string `json:"selector,omitempty"`
	File         string `json:"file,omitempty"`
	Milliseconds int64  `json:"ms"`
}

func (t Timing) cost() time.Duration {
	return time.Duration(t.Milliseconds)*time.Millisecond + leastCost
}

// Drift returns how much newer timings differ from older ones, as a share of the newer total.
func Drift(older, newer []Timing) float64 {
	before := make(map[types.TestName]time.Duration, len(older))
	for _, t := range older {
		before[t.Name] = t.cost()
	}
	var change, total time.Duration
	for _, t := range newer {
		change += (t.cost() - before[t.Name]).Abs()
		total += t.cost()
	}
	return float64(change) / float64(max(total, 1))
}

// index finds the time of whatever a line of input names: a test, or a class, file or package of tests.
type index struct {
	// exact has the names that a report gives, and the groups that they begin with.
	exact map[string]time.Duration
	// places has each test's file and group in dotted form, and endings has every end of those that follows a dot.
	// They match the file src/test/shop/CartTest.java with the class shop.CartTest, and ./cart with example.com/shop/cart.
	places, endings map[string]time.Duration
}

func newIndex(timings []Timing) *index {
	x := &index{exact: map[string]time.Duration{}, places: map[string]time.Duration{}, endings: map[string]time.Duration{}}
	names := make(map[string]bool, len(timings))
	for _, t := range timings {
		names[string(t.Name)] = true
	}
	for _, t := range timings {
		name := string(t.Name)
		// The time of a Go test includes that of its subtests.
		if slash := strings.LastIndex(name, "/"); slash > 0 && names[name[:slash]] {
			x.exact[name] += t.cost()
			continue
		}
		groups := groupsOf(name)
		addTo(x.exact, slices.Concat(groups, []string{name, t.Selector, t.File, testresult.ShortName(t.Name)}), t.cost())
		var places, endings []string
		for _, place := range append(groups[:min(len(groups), 1)], t.File) {
			places = append(places, dotted(place))
			endings = append(endings, endingsOf(dotted(place))...)
		}
		addTo(x.places, places, t.cost())
		addTo(x.endings, endings, t.cost())
	}
	return x
}

// addTo adds a cost once to each of some keys.
func addTo(costs map[string]time.Duration, keys []string, cost time.Duration) {
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if key != "" {
			costs[key] += cost
		}
	}
}

// costOf returns the time of a line of input, or zero if it is unknown.
func (x *index) costOf(name string) time.Duration {
	if cost := x.exact[name]; cost > 0 {
		return cost
	}
	if cost := x.endings[dotted(name)]; cost > 0 {
		return cost
	}
	for _, ending := range endingsOf(dotted(name)) {
		if cost := x.places[ending]; cost > 0 {
			return cost
		}
	}
	return 0
}

// groupsOf returns the starts of a name that end before a separator: "a" and "a::b" for "a::b::c".
func groupsOf(name string) (groups []string) {
	parts := strings.Split(name, testresult.GroupSeparator)
	for i := 1; i < len(parts); i++ {
		groups = append(groups, strings.Join(parts[:i], testresult.GroupSeparator))
	}
	return groups
}

// sourceExtensions are those of the languages in which a report names a class or a module rather than its file.
var sourceExtensions = []string{".py", ".java", ".kt", ".scala", ".groovy", ".cs", ".php", ".rb", ".rs"}

// dotted writes a path or a class with dots between its parts, and without the extension of a source file.
func dotted(name string) string {
	if extension := path.Ext(name); slices.Contains(sourceExtensions, extension) {
		name = strings.TrimSuffix(name, extension)
	}
	return strings.Trim(strings.NewReplacer("/", ".", `\`, ".").Replace(name), ".")
}

// endingsOf returns a dotted name and its ends, longest first: "a.b", and "b".
func endingsOf(name string) (endings []string) {
	for more := true; more; _, name, more = strings.Cut(name, ".") {
		endings = append(endings, name)
	}
	return endings
}
