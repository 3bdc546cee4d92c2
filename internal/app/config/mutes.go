package config

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// This file has a repository's rule that mutes flaky tests.

const (
	defaultFlakeRate  = 0.05
	defaultMinCommits = 20
)

// flakeRatePattern matches a percentage above 0 and below 100, with at most two decimals.
var flakeRatePattern = regexp.MustCompile(`^([1-9]\d?(\.\d\d?)?|0\.(0[1-9]|[1-9]\d?))%$`)

var muteFlakyType = document.NewType(document.AnyOf(muteFlakyKeys.Schema(), document.Bool.Schema), readMuteFlaky)

var muteFlakyKeys = document.Keys[testhistory.Rule]{
	document.NewKey("above", "The flake rate above which a test is muted. The default is 5%.",
		document.NewType(document.StringSchema(flakeRatePattern.String(), "5%"), readFlakeRate),
		func(rule *testhistory.Rule, rate float64) { rule.Above = rate }),
	document.NewKey("min_commits", "At how many commits a test must have run before it is muted. The default is 20.",
		document.Int(2, 100), func(rule *testhistory.Rule, commits int) { rule.MinCommits = commits }),
}

// readMuteFlaky returns nil if the rule is turned off.
func readMuteFlaky(r *document.Reader, n *document.Node, what string) *testhistory.Rule {
	rule := testhistory.Rule{Above: defaultFlakeRate, MinCommits: defaultMinCommits}
	on := readMapOrBool(r, n, what, muteFlakyKeys, &rule)
	if !on {
		return nil
	}
	return &rule
}

func readFlakeRate(r *document.Reader, n *document.Node, what string) float64 {
	text := r.Text(n, what)
	if n.Kind == document.Scalar && !flakeRatePattern.MatchString(text) {
		r.Errorf(n.Line, "%s must be a percentage from 0.01%% to 99.99%%, such as 5%%, not %q", what, text)
	}
	percent, _ := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64) // any other text has been reported
	return percent / 100
}
