package mirrors

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestAMissingPathIsAwaitedOnlyBesideARepositoryThatIsThere(t *testing.T) {
	there, missing := config.Repo{URL: gittest.New(t).Dir}, config.Repo{URL: filepath.Join(t.TempDir(), "missing")}
	assert.Equal(t, "origins", len(assert.Must(Locate(t.Context(), []config.Repo{missing, there}, true))), 2)
	_, err := Locate(t.Context(), []config.Repo{missing}, true)
	assert.Error(t, "the only repository", err, "no such file")
	_, err = Locate(t.Context(), []config.Repo{missing, there}, false)
	assert.Error(t, "for a caller who cannot wait", err, "no such file")
}

func TestOldAndNewCredentialsTakeTurnsInOneMirror(t *testing.T) {
	// The host keeps its callers waiting until it is released, and then has no repository for them.
	passwords, release := make(chan string, 100), make(chan struct{})
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, given := r.BasicAuth()
		if !given {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		passwords <- password
		<-release
		http.NotFound(w, r)
	}))
	defer host.Close()
	dir := assert.Must(datadir.Open(t.Context(), t.TempDir()))
	defer dir.Close()
	set := NewSet(dir, nil)
	defer set.Close()
	with := func(password string) *repo.Mirror {
		return set.Get(assert.Must(repo.Locate(t.Context(), strings.Replace(host.URL, "//", "//user:"+password+"@", 1)+"/app")))
	}
	old, renewed := with("old"), with("new")
	var fetching sync.WaitGroup
	fetching.Go(func() { _, _ = old.Sync(t.Context()) })
	assert.Equal(t, "the first password", <-passwords, "old")

	// The deadline only ends the wait for the other mirror, as that of a reload does.
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := renewed.Sync(brief)
	close(release)
	fetching.Wait()
	assert.Error(t, "during the other's fetch", err, "wait for another update")

	for len(passwords) > 0 {
		<-passwords
	}
	_, err = renewed.Sync(t.Context())
	assert.Error(t, "afterwards", err, "not found")
	assert.Equal(t, "the later password", <-passwords, "new")
}
