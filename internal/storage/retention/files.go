// Package retention deletes what is too old, or beyond a size, and spares what is in use.
package retention

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// blockSize is the least room that a file takes on most disks.
const blockSize = 4 << 10

// CoarsestTime is how much older a file may look than it is, since some file systems keep times to two seconds.
const CoarsestTime = 2 * time.Second

// Limit bounds one kind of thing. Size is in bytes or, for records, in tasks. An Age of zero is none.
type Limit struct {
	Age  time.Duration
	Size int64
}

func (l Limit) cutoff() time.Time {
	if l.Age == 0 {
		return time.Time{}
	}
	return time.Now().Add(-l.Age)
}

// Item is a file or a folder that is deleted as a whole.
type Item struct {
	Used  time.Time
	Bytes int64
	// Remove deletes it, unless it is in use or has been used since it was listed.
	Remove func() (removed bool, _ error)
}

// Removed counts what a sweep has deleted.
type Removed struct{ Items, Bytes int64 }

// Sweep deletes what is too old, and then what was used longest ago until the rest fits. It spares all that has been used since a time.
// The items are listed twice, so that only those of one minute are held at once. It goes on past an error, and returns the first.
func Sweep(ctx context.Context, limit Limit, spareSince time.Time, items iter.Seq[Item]) (removed Removed, err error) {
	var total int64
	oldest, byMinute := spareSince, map[int64]int64{}
	for item := range items {
		if ctx.Err() != nil {
			return removed, ctx.Err()
		} else if item.Used.Before(oldest) {
			oldest = item.Used
		}
		total += item.Bytes
		byMinute[minuteOf(item.Used)] += item.Bytes
	}
	cutoff := limit.cutoff()
	if !oldest.Before(spareSince) || total <= limit.Size && !oldest.Before(cutoff) {
		return removed, nil
	}
	remove := func(item Item) {
		if ctx.Err() != nil {
			return
		}
		done, failure := item.Remove()
		if err = cmp.Or(err, failure); done {
			removed.Items, removed.Bytes = removed.Items+1, removed.Bytes+item.Bytes
		}
	}
	edge := lastMinuteOf(byMinute, total-limit.Size)
	var atEdge []Item
	for item := range items {
		switch {
		case ctx.Err() != nil:
			return removed, ctx.Err()
		case !item.Used.Before(spareSince):
		case item.Used.Before(cutoff) || minuteOf(item.Used) < edge:
			remove(item)
		case minuteOf(item.Used) == edge:
			atEdge = append(atEdge, item)
		}
	}
	slices.SortFunc(atEdge, func(a, b Item) int { return a.Used.Compare(b.Used) })
	for i := 0; i < len(atEdge) && total-removed.Bytes > limit.Size; i++ {
		remove(atEdge[i])
	}
	return removed, cmp.Or(err, ctx.Err())
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// lastMinuteOf returns the minute in which the oldest so many bytes end.
func lastMinuteOf(byMinute map[int64]int64, bytes int64) (last int64) {
	for _, minute := range slices.Sorted(maps.Keys(byMinute)) {
		if bytes <= 0 {
			break
		}
		last, bytes = minute, bytes-byMinute[minute]
	}
	return last
}

// Files lists those in the folders that some patterns match under root. A file's time of change counts as that of its use.
func Files(root string, patterns ...string) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for _, pattern := range patterns {
			dirs, _ := fs.Glob(os.DirFS(root), pattern) // what cannot be read cannot be deleted either
			for _, dir := range dirs {
				entries, _ := os.ReadDir(filepath.Join(root, dir))
				for _, entry := range entries {
					if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !yield(fileItem(filepath.Join(root, dir, entry.Name()), info)) {
						return
					}
				}
			}
		}
	}
}

func fileItem(path string, listed fs.FileInfo) Item {
	return Item{Used: listed.ModTime(), Bytes: max(blockSize, listed.Size()), Remove: func() (bool, error) {
		if now, err := os.Stat(path); err != nil || now.ModTime().After(listed.ModTime()) {
			return false, nil //nolint:nilerr // it has gone by itself
		}
		err := os.Remove(path)
		return err == nil, err
	}}
}

// FolderBytes adds up all that is in a folder, as far as it can be read.
func FolderBytes(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // the visitor returns no error
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += max(blockSize, info.Size())
			}
		}
		return nil
	})
	return total
}
