package intake

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/scheduler/scheduler/types"
)

// maxLineBytes is the length of the longest line of a log in which a number is found.
const maxLineBytes = 64 << 10

// givesNumbers reports whether an attempt with some result has numbers to read. A command that has failed may have
// stopped anywhere, and a partial run does only some of the work.
func givesNumbers(attempt *types.Task, result types.TaskResult) bool {
	return len(attempt.Measurements) > 0 && result.Status == types.TaskSuccess && !attempt.IsPartial()
}

// measure returns the attempt's numbers. Each is either known or has a warning.
func (t *try) measure(ctx context.Context) ([]types.Measurement, error) {
	all := slices.Clone(t.attempt.Measurements)
	var inLog []*types.Measurement
	for i := range all {
		switch m := &all[i]; m.From {
		case types.MeasureTime:
			m.Value, m.Known = t.attempt.CommandSeconds, t.attempt.CommandSeconds > 0
			m.Warning = "the executor has not said how long the command ran; if it is a worker, update it"
		case types.MeasureMemory:
			m.Value, m.Known = float64(t.attempt.PeakMemoryBytes), t.attempt.PeakMemoryBytes > 0
			m.Warning = "the executor has not said how much memory the command used; it may have been too short to measure"
		default:
			inLog = append(inLog, m)
		}
	}
	if len(inLog) > 0 {
		if err := t.findInLog(ctx, inLog); err != nil {
			return nil, err
		}
	}
	for i := range all {
		all[i].Warning = t.mask(all[i].Warning)
		if all[i].Known {
			all[i].Warning = ""
		}
	}
	return all, nil
}

// findInLog reads some numbers from the attempt's log. It returns an error only if another try may get further.
func (t *try) findInLog(ctx context.Context, wanted []*types.Measurement) error {
	slots := t.slots
	if !t.pool.OwnRunner {
		slots = t.remoteLogSlots[t.pool.Name]
	}
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slots.Release(1)
	err := t.withLog(ctx, func(_ context.Context, log io.Reader) error { return findNumbers(log, wanted) })
	switch {
	case err == nil:
		return nil
	case isFinalLogError(err), isDiskError(err) && t.lastDiskTry:
	case isDiskError(err):
		return err
	default:
		return awayError{err}
	}
	if errors.Is(err, errLogCut) {
		err = errors.New("it was cut before the number; if it reached the pool's max_log, raise that or print less")
	}
	for _, m := range wanted {
		if m.Warning == "" {
			m.Warning = fmt.Sprintf("the log cannot be read: %.300v", err)
		}
	}
	return nil
}

// findNumbers gives each measurement the first group of its pattern, in the first line that matches. After an error,
// those that no line has matched have neither a value nor a warning.
func findNumbers(log io.Reader, wanted []*types.Measurement) error {
	patterns := map[*types.Measurement]*regexp.Regexp{}
	for _, m := range wanted {
		pattern, err := regexp.Compile(string(m.From))
		if err != nil || pattern.NumSubexp() == 0 {
			m.Warning = fmt.Sprintf("%#q is no regular expression with a group", m.From)
			continue
		}
		patterns[m] = pattern
	}
	lines := bufio.NewReaderSize(log, maxLineBytes)
	for inLongLine := false; len(patterns) > 0; {
		line, err := lines.ReadSlice('\n')
		// A part of a line could hold a part of a number.
		isPart := inLongLine || errors.Is(err, bufio.ErrBufferFull)
		inLongLine = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !inLongLine && !errors.Is(err, io.EOF) {
			return err
		}
		for m, pattern := range patterns {
			if match := pattern.FindSubmatch(bytes.TrimRight(line, "\r\n")); match != nil && !isPart {
				setNumber(m, match[1])
				delete(patterns, m)
			}
		}
		if errors.Is(err, io.EOF) {
			break
		}
	}
	for m := range patterns {
		m.Warning = fmt.Sprintf("no line of the output matches %#q", m.From)
	}
	return nil
}

func setNumber(m *types.Measurement, text []byte) {
	value, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		m.Warning = fmt.Sprintf("the first group of %#q is %.40q, which is not a number", m.From, text)
		return
	}
	m.Value, m.Known = value, true
}
