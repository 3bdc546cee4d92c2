package format

import (
	"fmt"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// ClaimsOn returns the claims that are about one of some failures.
func ClaimsOn(claims []*pb.Claim, failures []*pb.Failure) []*pb.Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c *pb.Claim) bool {
		return !slices.ContainsFunc(failures, func(f *pb.Failure) bool {
			sharesTest := slices.ContainsFunc(f.Tests, func(test string) bool { return slices.Contains(c.Tests, test) })
			return SuiteOf(f.Task) == c.Task && (sharesTest || len(f.Tests)+len(c.Tests) == 0)
		})
	})
}

// Claimed names what a claim is about.
func Claimed(c *pb.Claim) string { return Failing(&pb.Failure{Task: c.Task, Tests: c.Tests}) }

// Claim says who is working on what, since when, and what they have written.
func Claim(c *pb.Claim) string {
	text := fmt.Sprintf("%s is on %s, since %s", c.AddedBy, Claimed(c), Ago(c.Added.AsTime()))
	if c.Message != "" {
		text += ": " + c.Message
	}
	return text
}
