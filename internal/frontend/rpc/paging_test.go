package rpc

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

// scanOf returns a scan of records that are nothing but positions. They must be in order, newest first.
func scanOf(records []*db.Position) scan[db.Position] {
	return scan[db.Position]{
		read: func(before db.Position, count int) ([]*db.Position, error) {
			rest := slices.DeleteFunc(slices.Clone(records), func(p *db.Position) bool { return before.ID != "" && p.Compare(before) >= 0 })
			return rest[:min(count, len(rest))], nil
		},
		position: func(p *db.Position) db.Position { return *p },
		matches:  func(*db.Position) bool { return true },
	}
}

// recordsAround returns nine records, newest first. Three share each time, so that the ID has to tell them apart.
func recordsAround(microseconds int64, id string) (records []*db.Position) {
	for i := 8; i >= 0; i-- {
		records = append(records, &db.Position{Created: time.UnixMicro(microseconds + int64(i/3)), ID: id + strconv.Itoa(i)})
	}
	return records
}

func FuzzPagesHoldEachRecordOnce(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add(int64(1774746000_000000), "019b5480-0000-7000-8000-0123456789a", uint8(2))
	fuzz.Add(int64(-1), " an ID with spaces ", uint8(0))
	fuzz.Fuzz(func(t *testing.T, microseconds int64, id string, size uint8) {
		// A token has room for a thousand years either side of 1970.
		records := recordsAround(microseconds%(1<<54), id)
		var got []*db.Position
		token := ""
		for range records {
			found, next, err := scanOf(records).page(1+int32(size%10), token)
			if err != nil {
				t.Fatalf("the token %q is refused: %v", token, err)
			}
			got, token = append(got, found...), next
			if token == "" {
				break
			}
		}
		assert.Equal(t, "the pages together", got, records)
		assert.Equal(t, "the last token", token, "")
	})
}

func FuzzAnyTokenIsRefusedOrNamesAPlace(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("1001 task4", true)
	fuzz.Add(tokenAfter("1001 task4"), false)
	records := recordsAround(1000, "task")
	fuzz.Fuzz(func(t *testing.T, token string, encode bool) {
		if encode {
			token = tokenAfter(token)
		}
		found, next, err := scanOf(records).page(0, token)
		if err != nil {
			assert.Equal(t, "the code", connect.CodeOf(err), connect.CodeInvalidArgument)
			return
		}
		assert.Equal(t, "the next token", next, "")
		assert.Equal(t, "the page is the end of the list", found, records[len(records)-len(found):])
	})
}
