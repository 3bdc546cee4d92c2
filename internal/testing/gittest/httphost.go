package gittest

import (
	"encoding/json"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// The login that an HTTPHost asks for.
const (
	HostUser     = "robot"
	HostPassword = "open-sesame"
)

// HTTPHost serves repositories and their Git LFS files on loopback, through git's own HTTP program. Only those whose
// names begin with "public" can be read without the login.
type HTTPHost struct {
	// URL has no credentials, and no final slash.
	URL string
	t   testing.TB
	// root has a symlink to each repository's .git.
	root string

	// mutex guards requests.
	mutex    sync.Mutex
	requests []HostRequest
}

// HostRequest is a request that has reached an HTTPHost.
type HostRequest struct {
	Path string
	// Password is empty if the request had no login.
	Password string
}

// NewHTTPHost starts a host that has no repositories.
func NewHTTPHost(t testing.TB) *HTTPHost {
	h := &HTTPHost{t: t, root: t.TempDir()}
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	h.URL = server.URL
	return h
}

// NewRepo makes an empty repository that is served as NAME.git. Its files that end in ".bin" are kept in Git LFS.
func (h *HTTPHost) NewRepo(name string) *Repo {
	h.t.Helper()
	if _, err := exec.LookPath("git-lfs"); err != nil {
		h.t.Skip("no git-lfs here")
	}
	r := New(h.t)
	r.Git("lfs", "install", "--local", "--skip-repo")
	r.Write(Files{".gitattributes": "*.bin filter=lfs -text\n"})
	if err := os.Symlink(filepath.Join(r.Dir, ".git"), filepath.Join(h.root, name+".git")); err != nil {
		h.t.Fatal(err)
	}
	return r
}

// SignedIn returns the URL of a repository with the login in it.
func (h *HTTPHost) SignedIn(name string) string {
	return strings.Replace(h.URL, "://", "://"+HostUser+":"+HostPassword+"@", 1) + "/" + name + ".git"
}

// TakeRequests returns the requests since the last call whose paths contain one of some texts.
func (h *HTTPHost) TakeRequests(texts ...string) (found []HostRequest) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, request := range h.requests {
		for _, text := range texts {
			if strings.Contains(request.Path, text) {
				found = append(found, request)
				break
			}
		}
	}
	h.requests = nil
	return found
}

func (h *HTTPHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	h.mutex.Lock()
	h.requests = append(h.requests, HostRequest{Path: r.URL.Path, Password: password})
	h.mutex.Unlock()
	repository, object, isLFS := strings.Cut(r.URL.Path, "/info/lfs/objects/")
	switch {
	case password != HostPassword && !strings.HasPrefix(r.URL.Path, "/public"):
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	case isLFS && object == "batch":
		h.serveBatch(w, r, repository)
	case isLFS:
		http.ServeFile(w, r, filepath.Join(h.root, repository, "lfs/objects", object[:2], object[2:4], object))
	default:
		program, _ := exec.LookPath("git") // Without git, no repository could have been made.
		backend := cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + h.root, "GIT_HTTP_EXPORT_ALL=1"}}
		backend.ServeHTTP(w, r)
	}
}

// serveBatch answers the call of Git LFS that asks where some files can be downloaded.
func (h *HTTPHost) serveBatch(w http.ResponseWriter, r *http.Request, repository string) {
	var batch struct {
		Objects []struct {
			OID     string                       `json:"oid"`
			Size    int64                        `json:"size"`
			Actions map[string]map[string]string `json:"actions"`
		} `json:"objects"`
	}
	if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for i, object := range batch.Objects {
		batch.Objects[i].Actions = map[string]map[string]string{"download": {"href": h.URL + repository + "/info/lfs/objects/" + object.OID}}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch) // The client reports a broken answer.
}

// SetSubmodule makes the next commit have a submodule, whose name is its path, without cloning it.
func (r *Repo) SetSubmodule(path, url string, at *Repo) {
	r.t.Helper()
	r.Git("config", "--file", ".gitmodules", "submodule."+path+".path", path)
	r.Git("config", "--file", ".gitmodules", "submodule."+path+".url", url)
	if err := os.MkdirAll(filepath.Join(r.Dir, path), 0o700); err != nil {
		r.t.Fatal(err)
	}
	r.Git("update-index", "--add", "--cacheinfo", "160000,"+string(at.Head())+","+path)
}
