package tasklog

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func read(d Dir, offset int64) string {
	log := assert.Must(d.Open("task", offset))
	defer log.Close()
	return string(assert.Must(io.ReadAll(log)))
}

func TestALogIsCreatedOnce(t *testing.T) {
	d := Dir(t.TempDir())
	for _, id := range []types.TaskID{"task", "../task"} {
		_, err := d.Open(id, 0)
		assert.Equal(t, "unknown", errors.Is(err, types.ErrUnknownTask), true)
	}
	assert.Equal(t, "the first time", d.Create("task"), nil)
	assert.Equal(t, "the second", errors.Is(d.Create("task"), fs.ErrExist), true)
}

func TestPiecesMayBeRepeatedOrComeTooEarly(t *testing.T) {
	d := Dir(t.TempDir())
	assert.Equal(t, "creating", d.Create("task"), nil)
	a := d.NewAppender("task", 0, Gaps{}, nil)
	for _, piece := range []struct {
		offset, next int64
		data         string
	}{{0, 3, "one"}, {0, 3, "one"}, {6, 3, "three"}, {1, 6, "netwo"}} {
		assert.Equal(t, "the next offset", assert.Must(a.Append(piece.offset, []byte(piece.data), nil)), piece.next)
	}
	assert.Equal(t, "the log, and its end", []string{read(d, 0), read(d, 3)}, []string{"onetwo", "two"})
}

func TestAPieceThatCannotBeStoredIsLeftOutAndMarked(t *testing.T) {
	d := Dir(t.TempDir())
	assert.Equal(t, "a folder in the file's place", os.MkdirAll(d.Path("task"), 0o700), nil)
	var saved Gaps
	save := func(gaps Gaps) { saved = gaps }
	a := d.NewAppender("task", 0, saved, slog.New(slog.DiscardHandler))
	for i := range MaxFailedAppends + 1 {
		_, err := a.Append(0, []byte("one"), save)
		assert.Equal(t, "refused", err != nil, i < MaxFailedAppends)
	}
	assert.Equal(t, "mending the file", cmp.Or(d.Remove("task"), d.Create("task")), nil)
	next := assert.Must(d.NewAppender("task", 0, saved, nil).Append(3, []byte("two"), save))
	assert.Equal(t, "after a restart", []any{next, saved.Missing, read(d, 0)}, []any{int64(6), int64(0), "\n[scheduler: 3 bytes of the log could not be stored]\ntwo"})
}
