package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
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
