// Package format puts numbers, times and the API's messages into words, so that the pages and the command line say the
// same. Its functions return plain text, and do no I/O.
package format

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Count writes a number with its noun, as in "1 commit" and "2 commits".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Number writes a score, or a term of one, with at most three decimals.
func Number(value float64) string {
	return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64)
}

// Ago says how long ago a time was, or how far in the future it is.
func Ago(t time.Time) string {
	ahead := time.Until(t)
	switch {
	case ahead > 0:
		// The library rounds down. Adding 2% keeps an expiry that was just set to two hours from reading as one hour.
		return humanize.Time(t.Add(ahead / 50))
	case ahead > -time.Minute:
		return "just now"
	}
	return humanize.Time(t)
}

// Elapsed writes a duration to a tenth of a second if it is under a minute, and otherwise to a second.
func Elapsed(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", max(0, d).Seconds())
	}
	return d.Round(time.Second).String()
}

// PreciseElapsed is like Elapsed, but writes a duration under a second in milliseconds.
func PreciseElapsed(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return Elapsed(d)
}
