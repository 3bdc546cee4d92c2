package schedule

import (
	"fmt"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func parse(text, zone string) *Schedule { return assert.Must(Parse(text, assert.Must(Zone(zone)))) }

// The zones change their clocks at 01:00, 02:00, 03:00 and midnight, and the last by only half an hour.
func TestADailyScheduleIsDueOnceADayAllYear(t *testing.T) {
	for _, zone := range []string{"UTC", "Europe/London", "Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"} {
		for _, at := range []struct{ hour, minute int }{{0, 0}, {1, 0}, {1, 30}, {2, 0}, {2, 15}, {3, 0}} {
			s := parse(fmt.Sprintf("%d %d * * *", at.minute, at.hour), zone)
			due := time.Date(2025, 12, 31, 12, 0, 0, 0, s.zone)
			for day := range 365 {
				due = s.Next(due)
				want := time.Date(2026, 1, 1+day, at.hour, at.minute, 0, 0, time.UTC)
				// It is the first moment at which the clock has reached the time.
				if s.wall(due).Before(want) || !s.wall(due.Add(-time.Second)).Before(want) || !s.wall(due.Add(-time.Hour)).Before(want) {
					t.Fatalf("%v: due at %v, want %v", s, due.In(s.zone), want)
				}
			}
		}
	}
}

func TestAnHourlyScheduleGoesByTheTimeThatPasses(t *testing.T) {
	s := parse("30 * * * *", "America/New_York")
	for _, due := range []time.Time{time.Date(2026, 3, 8, 0, 30, 0, 0, s.zone), time.Date(2026, 11, 1, 0, 30, 0, 0, s.zone)} {
		for range 5 {
			assert.Equal(t, fmt.Sprint("the gap after ", due), s.Next(due).Sub(due), time.Hour)
			due = s.Next(due)
		}
	}
}

func TestWrongSchedulesAreRefused(t *testing.T) {
	for _, text := range []string{"", "0 2 * *", "0 0 2 * * *", "@daily", "61 * * * *", "0 0 30 2 *", "TZ=UTC 2 * * *", "*/0 * * * *", ", * * * *", "1 * * * ,", "* * * * 8"} {
		if _, err := Parse(text, time.UTC); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
	for _, name := range []string{"Local", "Berlin", "../../etc/passwd"} {
		if _, err := Zone(name); err == nil {
			t.Errorf("the zone %q was taken", name)
		}
	}
}

func TestSevenIsSundayToo(t *testing.T) {
	for text, same := range map[string]string{"7": "0", "5-7": "fri,sat,sun", "1,7": "0,1", "0-7": "0-6"} {
		assert.Equal(t, text, parse("0 2 * * "+text, "UTC").spec.Dow, parse("0 2 * * "+same, "UTC").spec.Dow)
	}
}

func TestARangeOfWeekdaysMayBeginOrEndOnSunday(t *testing.T) {
	for weekdays, want := range map[string]string{
		"mon-sun": "0123456", "sat-sun": "06", "FRI-SUN": "056", "5-7": "056", "5-0": "056", "0-7": "0123456", "1-7/2": "0135", "2-7/2": "246",
		"7": "0", "7-7": "0", "sun-sun": "0", "0-0": "0", "7-2": "012", "sun-tue": "012", "wed,sat-sun": "036", "*/3": "036",
	} {
		s, got := parse("0 3 * * "+weekdays, "UTC"), ""
		sunday := time.Date(2026, 1, 4, 0, 0, 0, 0, time.UTC)
		for due := s.Next(sunday); due.Before(sunday.AddDate(0, 0, 7)); due = s.Next(due) {
			got += fmt.Sprint(int(due.Weekday()))
		}
		assert.Equal(t, weekdays, got, want)
	}
	for _, weekdays := range []string{"1-7/0", "1-7/x", "8-7", "x-sun", "-sun", "7/0", "7/x", "7-7/"} {
		_, err := Parse("0 3 * * "+weekdays, time.UTC)
		assert.Equal(t, weekdays+" is refused", err != nil, true)
	}
}

func TestAnErrorNamesTheWrongField(t *testing.T) {
	for text, want := range map[string]string{
		"0 3 * * monday":  `the weekday cannot be "monday"; it takes values from 0 to 7 or sun to sat`,
		"0 3 * * fri-mon": `the weekday cannot be "fri-mon"`,
		"0 24 * * *":      `the hour cannot be "24"; it takes values from 0 to 23`,
		"0 3 L * *":       `the day of the month cannot be "L"`,
	} {
		_, err := Parse(text, time.UTC)
		assert.Error(t, text, err, want)
	}
}
