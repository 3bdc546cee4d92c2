// Package schedule says when a periodic job is due. It reads cron expressions with
// robfig/cron, and adds a rule for the days on which daylight saving starts or ends.
package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files

	"github.com/robfig/cron/v3"
)

// These are the cron expressions of the triggers "nightly" and "weekly".
const (
	Nightly = "0 2 * * *"
	Weekly  = "0 2 * * 0"
)

// Schedule is a cron expression in a time zone.
//
// A schedule that names certain hours follows the wall clock. If daylight saving
// skips its time, it is due when the clock jumps. If daylight saving repeats its
// time, it is due only the first time. A schedule for every hour follows elapsed
// time instead, so it neither pauses nor doubles when the clock changes.
type Schedule struct {
	// text is the expression as it was written, with single spaces.
	text string
	// spec is set to UTC, where it works on wall-clock times without any jumps.
	spec *cron.SpecSchedule
	zone *time.Location
}

// Zone finds a time zone by its IANA name. The empty name is UTC.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%q is no time zone; write one such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

// Parse reads five fields: minute, hour, day of the month, month and day of the week.
func Parse(text string, zone *time.Location) (*Schedule, error) {
	fields := strings.Fields(text)
	// The library would take a first field such as TZ=UTC for a time zone.
	if len(fields) != 5 || strings.Contains(text, "=") {
		return nil, errors.New(`it needs five fields (minute, hour, day, month, weekday), as in "cron: 30 1 * * mon-fri"`)
	}
	s := &Schedule{text: strings.Join(fields, " "), zone: zone}
	// The library accepts a list with empty items.
	if strings.Contains(" "+s.text, " ,") || strings.Contains(s.text+" ", ", ") || strings.Contains(s.text, ",,") {
		return nil, errors.New("a comma needs a value on each side")
	}
	if err := checkFields(fields); err != nil {
		return nil, err
	}
	fields[weekdayField] = withSundayAsZero(fields[weekdayField])
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	s.spec = parsed.(*cron.SpecSchedule)
	s.spec.Location = time.UTC
	if s.Next(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("no such day ever comes")
	}
	return s, nil
}

const weekdayField = 4

// checkFields returns an error that names the first wrong field, and says what it takes. The library's errors do
// neither, so each field is given to it alone.
func checkFields(fields []string) error {
	for i, field := range []struct{ name, values string }{
		{"minute", "0 to 59"}, {"hour", "0 to 23"}, {"day of the month", "1 to 31"}, {"month", "1 to 12 or jan to dec"}, {"weekday", "0 to 7 or sun to sat"},
	} {
		alone := []string{"*", "*", "*", "*", "*"}
		alone[i] = fields[i]
		alone[weekdayField] = withSundayAsZero(alone[weekdayField])
		if _, err := cron.ParseStandard(strings.Join(alone, " ")); err != nil {
			return fmt.Errorf("the %s cannot be %q; it takes values from %s, lists such as 1,3, rising ranges such as 1-5, and steps such as */2", field.name, fields[i], field.values)
		}
	}
	return nil
}

// rangeToSunday matches a range of weekdays that begins after Sunday and ends on it, with an optional step.
var rangeToSunday = regexp.MustCompile(`(?i)^([1-6]|mon|tue|wed|thu|fri|sat)-(?:0|7|sun)(?:/(\d{1,2}))?$`)

// withSundayAsZero rewrites the field of weekdays for the library, whose week runs from 0 (Sunday) to 6. Most crons
// also accept 7 for Sunday, and so a range that ends on Sunday.
func withSundayAsZero(weekdays string) string {
	parts := strings.Split(weekdays, ",")
	for i, part := range parts {
		days, _, _ := strings.Cut(part, "/")
		step := part[len(days):] // with its slash
		first, last, isRange := strings.Cut(days, "-")
		switch match := rangeToSunday.FindStringSubmatch(part); {
		case match != nil:
			parts[i] = splitAtSunday(match[1], cmp.Or(match[2], "1"))
		case days == "7" || days == "7-7":
			parts[i] = "0-0" + step
		case isRange && (first == "7" || last == "7" && (first == "0" || strings.EqualFold(first, "sun"))):
			parts[i] = "0-" + strings.Replace(last, "7", "6", 1) + step
		}
	}
	return strings.Join(parts, ",")
}

// splitAtSunday returns the range from a weekday to Saturday, followed by Sunday if the step reaches it.
func splitAtSunday(first, step string) string {
	day := slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, strings.ToLower(first))
	if day < 0 {
		day = int(first[0] - '0')
	}
	untilSaturday := first + "-6/" + step
	// The pattern allows only digits, and the library refuses a step of zero.
	if every, _ := strconv.Atoi(step); every > 0 && (7-day)%every == 0 {
		return untilSaturday + ",0"
	}
	return untilSaturday
}

func (s *Schedule) String() string { return s.text + " " + s.zone.String() }

// Next returns the first time after t that the job is due, or zero if none comes within five years.
func (s *Schedule) Next(t time.Time) time.Time {
	const everyHour = 1<<24 - 1 // one bit for each hour
	if s.spec.Hour&everyHour == everyHour {
		local := *s.spec
		local.Location = s.zone
		return local.Next(t).UTC()
	}
	// While the clock repeats an hour, the next wall-clock time may already have had its turn.
	for wall := s.spec.Next(s.wall(t)); !wall.IsZero(); wall = s.spec.Next(wall) {
		if due := s.firstAt(wall); due.After(t) {
			return due
		}
	}
	return time.Time{}
}

// wall returns the time that the zone's clocks show at t, written as a time in UTC.
func (s *Schedule) wall(t time.Time) time.Time {
	_, offset := t.In(s.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstAt returns the first moment at which the zone's clocks show a wall-clock time or
// a later one. It tries the offset from before the nearest change of the clocks, and then
// the offset from after it. If neither fits, that change skipped the time.
func (s *Schedule) firstAt(wall time.Time) time.Time {
	dayBefore := wall.Add(-24 * time.Hour).In(s.zone)
	_, change := dayBefore.ZoneBounds()
	unchanged := wall.Add(dayBefore.Sub(s.wall(dayBefore)))
	if change.IsZero() || unchanged.Before(change) {
		return unchanged
	}
	if changed := wall.Add(change.Sub(s.wall(change))); changed.After(change) {
		return changed
	}
	return change.UTC()
}
