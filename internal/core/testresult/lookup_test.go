package testresult

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/scheduler/scheduler/types"
)

func TestALookupAgreesWithFind(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var tests []Test
	var names []types.TestName
	for i := range 3000 {
		name := types.TestName(fmt.Sprintf("T%04d", i))
		if status := Status(random.IntN(int(Failed) + 1)); status != Absent {
			tests = append(tests, Test{Name: name, Status: status})
		}
		if random.IntN(2) == 0 {
			names = append(names, name)
		}
	}
	whole, lookup := SetOf(tests...), NewLookup(names)
	for _, set := range []*Set{whole, NewSet(whole.chunks[1:3]), SetOf(tests[100]), SetOf(), nil, whole} {
		for i, got := range lookup.In(set) {
			if want := set.Find(names[i]).Status; got != want {
				t.Fatalf("%s is %v, want %v", names[i], got, want)
			}
		}
	}
}
