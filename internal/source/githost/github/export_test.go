package github

import "golang.org/x/time/rate"

// WithoutPauses returns limits under which no write waits. Package notify tests the real ones, on a fake clock.
func WithoutPauses() *Limits {
	return &Limits{pause: rate.NewLimiter(rate.Inf, 0), hourly: rate.NewLimiter(rate.Inf, 0)}
}
