package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestALineFindsTheTimeOfWhatItNames(t *testing.T) {
	x := newIndex([]Timing{
		{Name: "example.com/shop/cart::TestTotal", Selector: "TestTotal", Milliseconds: 99},
		{Name: "example.com/shop/cart::TestTotal/empty", Selector: "TestTotal", Milliseconds: 49},
		{Name: "example.com/shop/cart::TestAdd", Selector: "TestAdd", Milliseconds: 9},
		{Name: "tests/test_a.py::TestA::test_x[1]", File: "tests/test_a.py", Milliseconds: 199},
		{Name: "tests/test_a.py::test_y", File: "tests/test_a.py", Milliseconds: 19},
		{Name: "shop.CartTest::total", Selector: "shop.CartTest#total", Milliseconds: 299},
		{Name: "cart totals", File: "web/cart.test.js", Milliseconds: 399},
	})
	for line, milliseconds := range map[string]time.Duration{
		"example.com/shop/cart": 110, "./cart": 110, "TestTotal": 100, "example.com/shop/cart::TestTotal/empty": 50,
		"tests/test_a.py": 220, "./tests/test_a.py": 220, `tests\test_a.py`: 220, "tests/test_a.py::TestA": 200,
		"shop.CartTest": 300, "CartTest": 300, "shop.CartTest#total": 300, "src/test/java/shop/CartTest.java": 300,
		"/work/task/web/cart.test.js": 400, "tests/test_b.py": 0, "other.test.js": 0,
	} {
		assert.Equal(t, line, x.costOf(line), milliseconds*time.Millisecond)
	}
}

func TestEveryNameGoesToOneShardWhateverTheOrderAndTheLoadsAreEven(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 7))
		shards := 1 + random.IntN(8)
		var names []string
		var timings []Timing
		for i := range random.IntN(100) {
			names = append(names, fmt.Sprint("test", i))
			timings = append(timings, Timing{Name: types.TestName(names[i]), Milliseconds: int64(random.IntN(4) * random.IntN(1000))})
		}
		shardOf := Divide(names, shards, timings)
		shuffled := slices.Concat(names, names[:len(names)/2])
		random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		assert.Equal(t, fmt.Sprint("seed ", seed, ": shuffled, with repeats"), Divide(shuffled, shards, timings), shardOf)

		loads := make([]time.Duration, shards)
		var longest time.Duration
		for _, timing := range timings {
			loads[shardOf[string(timing.Name)]-1] += timing.cost()
			longest = max(longest, timing.cost())
		}
		if slices.Max(loads)-slices.Min(loads) > longest {
			t.Errorf("seed %d: the loads %v differ by more than the longest test, %v", seed, loads, longest)
		}
	}
}

func TestANewNameCountsAsTheMean(t *testing.T) {
	timings := []Timing{{Name: "slow", Milliseconds: 9000}, {Name: "fast", Milliseconds: 1000}}
	assert.Equal(t, "shards", Divide([]string{"slow", "fast", "new"}, 2, timings), map[string]int{"slow": 1, "new": 2, "fast": 2})
}

func TestDrift(t *testing.T) {
	older := []Timing{{Name: "a", Milliseconds: 99}, {Name: "gone", Milliseconds: 999}}
	assert.Equal(t, "a new test", Drift(older, []Timing{{Name: "a", Milliseconds: 99}, {Name: "b", Milliseconds: 299}}), 0.75)
	assert.Equal(t, "no change", Drift(older, older), 0.0)
}
