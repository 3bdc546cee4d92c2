package contract

import (
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/db"
)

// An export hands over a page of records once it has ExportPageRecords of them, or ExportPageBytes of values.
const (
	ExportPageRecords = 500
	ExportPageBytes   = 4 << 20
)

// ValidateRecords returns the error of the first record that is outside the limits.
func ValidateRecords(records []db.Record) error {
	for _, record := range records {
		if err := record.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// StoresAny reports whether any of the records is to be stored rather than deleted.
func StoresAny(records []db.Record) bool {
	return slices.ContainsFunc(records, func(r db.Record) bool { return !r.Delete })
}

// SortedKeys validates the arguments of GetRecords, and returns the keys in ascending order without duplicates.
func SortedKeys(collection db.Collection, keys []string) ([]string, error) {
	if err := validateName(collection); err != nil {
		return nil, err
	}
	for _, key := range keys {
		if err := (db.Record{Collection: collection, Key: key}).Validate(); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(keys))), nil
}

func validateName(collection db.Collection) error {
	return db.Record{Collection: collection, Key: "any"}.Validate()
}

// KeyRange is the keys that are at least Start and less than End. An empty End means that there is no upper bound.
type KeyRange struct{ Start, End string }

// Empty reports whether no key can be in the range.
func (r KeyRange) Empty() bool { return r.End != "" && r.Start >= r.End }

// RangeOf validates a query, and reduces all its conditions on keys to one range.
func RangeOf(q db.RecordQuery) (KeyRange, error) {
	if err := validateName(q.Collection); err != nil {
		return KeyRange{}, err
	}
	longest := max(len(q.Prefix), len(q.Start), len(q.End), len(q.After))
	if longest > db.MaxKeyBytes {
		return KeyRange{}, fmt.Errorf("%w: a query of %s has a key of %d bytes, and may have at most %d", db.ErrInvalidRecord, q.Collection, longest, db.MaxKeyBytes)
	}
	r := KeyRange{Start: max(q.Start, q.Prefix), End: lowerEnd(q.End, prefixEnd(q.Prefix))}
	if q.Descending {
		r.End = lowerEnd(r.End, q.After)
	} else if q.After != "" {
		// The least key that is greater than another is that one with a zero byte added.
		r.Start = max(r.Start, q.After+"\x00")
	}
	return r, nil
}

// lowerEnd returns the lower of two upper bounds, where the empty string means unbounded.
func lowerEnd(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return min(a, b)
}

// prefixEnd returns the least string that is greater than every key with the prefix. There is none, and the result
// is empty, if the prefix is empty or has only bytes of 0xff.
func prefixEnd(prefix string) string {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return prefix[:i] + string([]byte{prefix[i] + 1})
		}
	}
	return ""
}
