package web

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"
)

func TestColumnsHoldEveryTaskOnceAndAlwaysNarrowDown(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		unique := map[string]bool{}
		pieces := [][]string{{"a", "b", "-", "/"}, {"Test-", "Build-", "é", "1", "22", "_"}, {"0", "1", "2", "3", "4", "5"}}[seed%3]
		for range 1 + random.IntN(600) {
			var name string
			for range 1 + random.IntN(12) {
				name += pieces[random.IntN(len(pieces))]
			}
			unique[name] = true
		}
		names := slices.Sorted(maps.Keys(unique))
		columns, _ := columnsOf(names, nil)
		var all []string
		for _, c := range columns {
			all = append(all, c.Tasks...)
			if c.Label == "" || !utf8.ValidString(c.Label) || len(c.Tasks) == len(names) && len(names) > 1 {
				t.Fatalf("seed %d: the column %q has %d of %d tasks", seed, c.Label, len(c.Tasks), len(names))
			}
		}
		if len(columns) > maxColumns || !slices.Equal(all, names) {
			t.Fatalf("seed %d: %d columns hold %d of %d tasks", seed, len(columns), len(all), len(names))
		}
	}
}
