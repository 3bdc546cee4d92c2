package schedule

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

func FuzzParse(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("30 2 * * mon-7", uint32(1774746000))
	fuzz.Add("*/15 * 1,29 2 *", uint32(0))
	zone := assert.Must(Zone("Australia/Lord_Howe"))
	fuzz.Fuzz(func(t *testing.T, text string, seconds uint32) {
		s, err := Parse(text, zone)
		if err != nil {
			return
		}
		now := time.Unix(int64(seconds), 0)
		next := s.Next(now)
		if !next.IsZero() && (!next.After(now) || !s.Next(next.Add(-time.Second)).Equal(next)) {
			t.Errorf("after %v comes %v, and a second before that comes %v", now, next, s.Next(next.Add(-time.Second)))
		}
	})
}

// plainWeekdays matches one item of the field of weekdays, in the forms on which all crons agree.
var plainWeekdays = regexp.MustCompile(`^(?:([0-7]|sun|mon|tue|wed|thu|fri|sat)|([0-7]|sun|mon|tue|wed|thu|fri|sat)-([0-7]|sun|mon|tue|wed|thu|fri|sat)(?:/([1-9]))?)$`)

// countOutWeekdays works out the days of a field one by one, without the library. It reports false for a field
// that is not plain.
func countOutWeekdays(field string) (days [7]bool, plain bool) {
	number := func(text string) int {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		return slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, text)
	}
	for item := range strings.SplitSeq(field, ",") {
		match := plainWeekdays.FindStringSubmatch(item)
		if match == nil {
			return days, false
		}
		first, last, step := number(match[1]+match[2]), number(match[1]+match[3]), max(1, number(match[4]))
		switch {
		case first == 7:
			first, last = 0, last%7
		case first > 0 && last == 0:
			last = 7
		}
		if first > last {
			return days, false
		}
		for day := first; day <= last; day += step {
			days[day%7] = true
		}
	}
	return days, true
}

func FuzzWeekdays(f *testing.F) {
	fuzz := fuzztest.New(f)
	for _, field := range []string{"mon-sun", "sat,5-7", "1-7/2", "7-2,wed", "0-7/3", "tue-fri/2,0"} {
		fuzz.Add(field)
	}
	fuzz.Fuzz(func(t *testing.T, field string) {
		want, plain := countOutWeekdays(field)
		if !plain {
			return
		}
		s := parse("0 3 * * "+field, "UTC")
		var got [7]bool
		start := time.Date(2026, 1, 4, 0, 0, 0, 0, time.UTC)
		for due := s.Next(start); due.Before(start.AddDate(0, 0, 7)); due = s.Next(due) {
			got[due.Weekday()] = true
		}
		assert.Equal(t, "the days from Sunday on", got, want)
	})
}
