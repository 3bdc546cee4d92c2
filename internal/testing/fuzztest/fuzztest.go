// Package fuzztest gives fuzz tests a quick run that has the same result each time.
//
// Go's own fuzzer cannot be seeded, and needs every package to be compiled again. This package instead adds
// variations of a test's seeds to its corpus, which a plain "go test" then runs. Two variables control it:
//
//	SCHEDULER_FUZZ_INPUTS  how many variations each test gets; the default is none
//	SCHEDULER_FUZZ_SEED    a number that chooses them; the default is 0
//
// A test that uses this package still works with "go test -fuzz".
package fuzztest

import (
	"cmp"
	"math/rand/v2"
	"os"
	"reflect"
	"strconv"
	"testing"
)

// Fuzzer takes the place of a testing.F.
type Fuzzer struct {
	// Cost divides the number of variations, for a test whose inputs are slow to run. New sets it to 1.
	Cost int

	test  *testing.F
	seeds [][]any
}

// New returns the Fuzzer of a test.
func New(f *testing.F) *Fuzzer { return &Fuzzer{Cost: 1, test: f} }

// Add adds a seed, as testing.F.Add does. The arguments may be strings, byte slices, booleans and integers.
func (f *Fuzzer) Add(args ...any) {
	f.seeds = append(f.seeds, args)
	f.test.Add(args...)
}

// Fuzz runs target on the seeds and their variations, as testing.F.Fuzz does. If target fails or panics, Fuzz logs
// its arguments in a form that can be passed to Add.
func (f *Fuzzer) Fuzz(target any) {
	if len(f.seeds) == 0 {
		f.test.Fatal("a fuzz test needs at least one seed")
	}
	m := mutator{random: rand.New(rand.NewPCG(f.setting("SCHEDULER_FUZZ_SEED"), 0)), seeds: f.seeds}
	for range int(f.setting("SCHEDULER_FUZZ_INPUTS")) / f.Cost {
		f.test.Add(m.next()...)
	}
	run := reflect.ValueOf(target)
	f.test.Fuzz(reflect.MakeFunc(run.Type(), func(args []reflect.Value) []reflect.Value {
		t, returned := args[0].Interface().(*testing.T), false
		defer func() {
			if t.Failed() || !returned {
				logArguments(t, args[1:])
			}
		}()
		results := run.Call(args)
		returned = true
		return results
	}).Interface())
}

func (f *Fuzzer) setting(name string) uint64 {
	value, err := strconv.ParseUint(cmp.Or(os.Getenv(name), "0"), 10, 32)
	if err != nil {
		f.test.Fatalf("%s must be a whole number: %v", name, err)
	}
	return value
}

func logArguments(t *testing.T, args []reflect.Value) {
	for i, arg := range args {
		if data, isBytes := arg.Interface().([]byte); isBytes {
			t.Logf("argument %d: []byte(%q)", i+1, data)
		} else {
			t.Logf("argument %d: %#v", i+1, arg)
		}
	}
}
