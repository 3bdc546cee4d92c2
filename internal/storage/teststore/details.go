package teststore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

const (
	// MaxMessages is how many messages of one attempt are kept. Errors come first, up to MaxErrors, then the failed
	// tests, and then the flaky ones.
	MaxMessages = 1000
	// MaxErrors is how many of those messages may belong to errors.
	MaxErrors = 100
	// MaxMessageBytes is the room for all messages of one attempt. If they need more, the longest are shortened.
	MaxMessageBytes = 1 << 20

	// maxDuration keeps a number of milliseconds within 31 bits.
	maxDuration = 24 * 24 * time.Hour
)

// detailKind is the part of a key that tells an attempt's details apart.
type detailKind string

const (
	durationsKind detailKind = "d"
	messagesKind  detailKind = "m"
)

// Messages holds what an attempt's reports say about its failures.
type Messages struct {
	// ByTest has the messages of failed and flaky tests.
	ByTest map[types.TestName]string
	Errors []testresult.Error
	// Omitted counts the messages and errors that were not kept, because there were too many.
	Omitted int
}

// Of returns the messages of some tests, each under its test's name. If none of them has one, as when they have been
// renamed since, or if no tests are given, it returns the errors and then the messages of all tests.
func (m Messages) Of(tests []types.TestName) (failures []testresult.Error) {
	add := func(names []types.TestName) {
		for _, name := range names {
			if message, found := m.ByTest[name]; found {
				failures = append(failures, testresult.Error{Name: string(name), Message: message})
			}
		}
	}
	add(tests)
	if len(failures) == 0 {
		failures = slices.Clone(m.Errors)
		add(slices.Sorted(maps.Keys(m.ByTest)))
	}
	return failures
}

// Durations returns how long each test of an attempt took, to the millisecond, in the order of the attempt's set.
func (s *Store) Durations(ctx context.Context, id types.TaskID) ([]time.Duration, error) {
	d, err := s.readDetail(ctx, id, durationsKind)
	if err != nil {
		return nil, err
	}
	durations := make([]time.Duration, 0, len(d.rest))
	for d.more() {
		durations = append(durations, time.Duration(d.number())*time.Millisecond)
	}
	if d.err != nil {
		return nil, damaged(detailsCollection, detailPrefix(id, durationsKind), d.err)
	}
	return durations, nil
}

func encodeDurations(cases []testresult.Case) []byte {
	e := newEncoder()
	for i := range cases {
		e.number(int(min(max(cases[i].Duration, 0), maxDuration).Round(time.Millisecond).Milliseconds()))
	}
	return e
}

// Messages returns the messages of an attempt.
func (s *Store) Messages(ctx context.Context, id types.TaskID) (Messages, error) {
	d, err := s.readDetail(ctx, id, messagesKind)
	if err != nil {
		return Messages{}, err
	}
	messages := Messages{ByTest: map[types.TestName]string{}, Omitted: d.number()}
	for errorCount := d.number(); d.more(); {
		name, message := d.text(), d.text()
		if len(messages.Errors) < errorCount {
			messages.Errors = append(messages.Errors, testresult.Error{Name: name, Message: message})
		} else {
			messages.ByTest[types.TestName(name)] = message
		}
	}
	if d.err != nil {
		return Messages{}, damaged(detailsCollection, detailPrefix(id, messagesKind), d.err)
	}
	return messages, nil
}

func encodeMessages(results Results) []byte {
	var names, messages []string
	total := len(results.Errors)
	for _, e := range results.Errors[:min(total, MaxErrors)] {
		names, messages = append(names, e.Name), append(messages, e.Message)
	}
	errorCount := len(names)
	for _, status := range []testresult.Status{testresult.Failed, testresult.SubtestFailed, testresult.Flaky} {
		for i := range results.Cases {
			c := &results.Cases[i]
			if c.Status != status || c.Message == "" {
				continue
			}
			total++
			if len(names) < MaxMessages {
				names, messages = append(names, string(c.Name)), append(messages, c.Message)
			}
		}
	}
	e := newEncoder()
	e.number(total - len(names))
	e.number(errorCount)
	limit := longestThatFits(messages)
	for i, message := range messages {
		if len(message) > limit {
			const ellipsis = "…"
			message = strings.ToValidUTF8(message[:limit-len(ellipsis)], "") + ellipsis
		}
		e.text(names[i])
		e.text(message)
	}
	return e
}

// longestThatFits returns the length to which messages must be cut so that together they fit into MaxMessageBytes.
func longestThatFits(messages []string) int {
	var lengths []int
	for _, message := range messages {
		lengths = append(lengths, len(message))
	}
	slices.Sort(lengths)
	room := MaxMessageBytes
	for i, length := range lengths {
		if share := room / (len(lengths) - i); length > share {
			return share
		}
		room -= length
	}
	return MaxMessageBytes
}

func detailPrefix(id types.TaskID, kind detailKind) string { return string(id) + "\x00" + string(kind) }

// attemptOfDetail returns the attempt that a key of the details belongs to.
func attemptOfDetail(key string) types.TaskID {
	id, _, _ := strings.Cut(key, "\x00")
	return types.TaskID(id)
}

// detailRecords splits a compressed value over as many records as it needs. If an earlier save has left more parts,
// they do no harm, since the compressed stream marks its own end.
func detailRecords(attempt *types.Task, kind detailKind, value []byte) (records []db.Record) {
	for part := range slices.Chunk(value, db.MaxValueBytes) {
		key := fmt.Sprintf("%s%03d", detailPrefix(attempt.ID, kind), len(records))
		records = append(records, db.Record{Collection: detailsCollection, Key: key, Value: part, Time: attempt.Created})
	}
	return records
}

func (s *Store) readDetail(ctx context.Context, id types.TaskID, kind detailKind) (*decoder, error) {
	if s.unsupported != nil {
		return nil, s.unsupported
	}
	parts, err := s.records.ListRecords(ctx, db.RecordQuery{Collection: detailsCollection, Prefix: detailPrefix(id, kind)})
	if err != nil {
		return nil, err
	}
	if len(parts) == 0 {
		return nil, fmt.Errorf("%w: attempt %s", ErrNotFound, id)
	}
	var value []byte
	for _, part := range parts {
		value = append(value, part.Value...)
	}
	content, err := decompress(value)
	if err != nil {
		return nil, damaged(detailsCollection, detailPrefix(id, kind), err)
	}
	return newDecoder(content), nil
}
