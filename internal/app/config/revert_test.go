package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestRevertKeys(t *testing.T) {
	for keys, want := range map[string]string{
		"revert: off":     "false 0",
		"revert: propose": "true 3",
		"revert: land, queue: true, reverts_per_day: 1": "true 1",
	} {
		c, _, err := read(t, "repos: [{url: ., "+keys+"}]")
		r := assert.Must(c, err).Repos[0]
		assert.Equal(t, keys, fmt.Sprint(r.Revert.On(), r.RevertsPerDay), want)
	}
	for keys, want := range map[string]string{
		"revert: true":                        "revert must be off, propose or land",
		"revert: land":                        "needs a merge queue",
		"revert: propose, reverts_per_day: 0": "reverts_per_day",
	} {
		_, _, err := read(t, "repos: [{url: ., "+keys+"}]")
		assert.Error(t, keys, err, want)
	}
	c, _, err := read(t, "repos: [{url: ., reverts_per_day: 2}]")
	assert.Equal(t, "a warning", strings.Contains(fmt.Sprint(assert.Must(c, err).Warnings), "reverts_per_day has no effect"), true)
}
