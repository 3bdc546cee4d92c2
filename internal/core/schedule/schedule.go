// Package schedule says when a periodic job is due.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files

	"github.com/robfig/cron/v3"
)

// The schedules that have a name.
const (
	Nightly = "0 2 * * *"
	Weekly  = "0 2 * * 0"
)

// Schedule is a cron expression in a time zone.
//
// One that names hours goes by the wall clock: a time that daylight saving
// skips is due when the clock jumps, and one that it repeats only the first
// time. One for every hour goes by the time that passes.
type Schedule struct {
	text string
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
	if len(fields) != 5 || strings.Contains(text, "=") {
		return nil, errors.New(`it needs five fields (minute, hour, day, month, weekday), as in "cron: 30 1 * * mon-fri"`)
	}
	s := &Schedule{text: strings.Join(fields, " "), zone: zone}
	if strings.Contains(" "+s.text, " ,") || strings.Contains(s.text+" ", ", ") || strings.Contains(s.text, ",,") {
		return nil, errors.New("a comma needs a value on each side")
	}
	fields[4] = withSundayAsZero(fields[4])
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

// withSundayAsZero rewrites the 7 that most crons also take for Sunday.
func withSundayAsZero(weekdays string) string {
	parts := strings.Split(weekdays, ",")
	for i, part := range parts {
		if part == "7" || part == "7-7" {
			parts[i] = "0"
		} else if from, isRange := strings.CutSuffix(part, "-7"); isRange {
			parts[i] = from + "-6,0"
		}
	}
	return strings.Join(parts, ",")
}

func (s *Schedule) String() string { return s.text + " " + s.zone.String() }

// Next returns the first time after t that the job is due, or zero if none comes within five years.
func (s *Schedule) Next(t time.Time) time.Time {
	const everyHour = 1<<24 - 1
	if s.spec.Hour&everyHour == everyHour {
		local := *s.spec
		local.Location = s.zone
		return local.Next(t).UTC()
	}
	for wall := s.spec.Next(s.wall(t)); !wall.IsZero(); wall = s.spec.Next(wall) {
		if due := s.firstAt(wall); due.After(t) {
			return due
		}
	}
	return time.Time{}
}

// wall returns what the zone's clocks show, as a time in UTC.
func (s *Schedule) wall(t time.Time) time.Time {
	_, offset := t.In(s.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstAt returns when the zone's clocks first show that time, or a later one.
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
