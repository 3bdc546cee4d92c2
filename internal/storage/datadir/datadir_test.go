package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestOneServiceAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	first, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("in use by another scheduler (process %d)", os.Getpid())) {
		t.Errorf("a second Open gave %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	second, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
}

func TestFoldersThatAreRefused(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{formatFile, "2\n", "newer version"},
		{formatFile, "two", "damaged"},
		{"worker", "", `already has a "worker"`},
	} {
		path := t.TempDir()
		if err := os.WriteFile(filepath.Join(path, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestASharedFolderIsForOneStore(t *testing.T) {
	first, second, shared := assert.Must(Open(t.Context(), t.TempDir())), assert.Must(Open(t.Context(), t.TempDir())), t.TempDir()
	defer first.Close()
	defer second.Close()
	assert.Equal(t, "sharing", errors.Join(first.Share(shared, "a"), os.Mkdir(first.Logs(), 0o700), second.Share(shared, "a")), nil)
	assert.Equal(t, "folders", []string{second.Blobs(), second.Logs()}, []string{first.Blobs(), first.Logs()})
	for content, want := range map[string]string{"1\nb\n": "belongs to the store b", "2\na\n": "newer version", "": `already has a "logs"`} {
		assert.Equal(t, "writing", os.WriteFile(filepath.Join(shared, sharedFile), []byte(content), 0o600), nil)
		if err := second.Share(shared, "a"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
