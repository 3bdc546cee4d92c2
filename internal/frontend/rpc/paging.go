package rpc

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	// maxScanned limits the records that one search reads. A page may therefore be short although more results follow.
	maxScanned = 10_000
)

// page is the part of a list that a request asks for.
type page struct {
	size int
	// after is the decoded page token: the sort key of the last item before this page. It is empty for the first page.
	after string
}

func parsePage(size int32, token string) (page, error) {
	after, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil {
		return page{}, errBadToken()
	}
	if size < 0 || size > maxPageSize {
		return page{}, invalid("page_size must be from 1 to %d", maxPageSize)
	}
	return page{size: cmp.Or(int(size), defaultPageSize), after: string(after)}, nil
}

func errBadToken() error { return invalid("page_token must be a next_page_token of the same list") }

// tokenAfter returns the token for the page that follows the item with a sort key.
func tokenAfter(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }

// tokenAfterPosition returns the token for the page that follows a stored record. parsePosition reads its key.
func tokenAfterPosition(p db.Position) string {
	return tokenAfter(fmt.Sprint(p.Created.UnixMicro(), " ", p.ID))
}

func parsePosition(key string) (db.Position, error) {
	microseconds, id, _ := strings.Cut(key, " ")
	n, err := strconv.ParseInt(microseconds, 10, 56)
	if err != nil || id == "" {
		return db.Position{}, errBadToken()
	}
	return db.Position{Created: time.UnixMicro(n), ID: id}, nil
}

// scan pages through stored records, newest first. The store applies the filters that it has an index for, and the
// scan applies the rest.
type scan[T any] struct {
	// read returns up to count records from before a position. The zero position means the newest records.
	read     func(before db.Position, count int) ([]*T, error)
	position func(*T) db.Position
	matches  func(*T) bool
}

// page returns one page of matching records, and the token for the next page, which is empty at the end.
func (s scan[T]) page(size int32, token string) (found []*T, nextToken string, _ error) {
	p, err := parsePage(size, token)
	if err != nil {
		return nil, "", err
	}
	var last db.Position
	if token != "" {
		last, err = parsePosition(p.after)
		if err != nil {
			return nil, "", err
		}
	}
	// The first read is enough if every record matches: its extra record shows whether another page follows.
	count := p.size + 1
	for scanned := 0; scanned < maxScanned; {
		records, err := s.read(last, count)
		if err != nil {
			return nil, "", err
		}
		for _, record := range records {
			if s.matches(record) {
				if len(found) == p.size {
					return found, tokenAfterPosition(last), nil
				}
				found = append(found, record)
			}
			last = s.position(record)
		}
		if len(records) < count {
			return found, "", nil
		}
		scanned += count
		count = maxPageSize
	}
	return found, tokenAfterPosition(last), nil
}

// passesFilter reports whether a value equals a filter. An empty filter passes every value.
func passesFilter[T ~string](value, filter T) bool { return filter == "" || value == filter }
