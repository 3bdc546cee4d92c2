// Package githubtest is a stand-in for the part of GitHub's REST API that commit statuses need. It serves one
// repository, and answers as GitHub's manual says:
//
//   - A token that is not valid gets 401. After several of those, every token gets 403 for a while.
//   - A repository that the token cannot see gets 404.
//   - A renamed repository's old name redirects to its number: with 301 for a GET, and with 307 for a POST.
//   - A status with an unknown state, or with a description that is too long, gets 422.
package githubtest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/scheduler/scheduler/types"
)

const (
	repositoryByNumber = "/repositories/1296269"
	// GitHub does not publish these two. Every token is refused while maxFailedLogins calls have failed within
	// failedLoginPeriod.
	maxFailedLogins   = 5
	failedLoginPeriod = 5 * time.Minute
)

// Status is a commit status.
type Status struct {
	State       string `json:"state"`
	Description string `json:"description"`
	Context     string `json:"context"`
	TargetURL   string `json:"target_url"`
}

// API is an http.Handler. It is safe for concurrent use.
type API struct {
	mutex sync.Mutex
	// names holds each "OWNER/NAME" that the repository has had. The last is the current one.
	names        []string
	token        string
	failedLogins []time.Time
	// statuses holds each commit's statuses, oldest first.
	statuses map[types.CommitID][]Status
}

// New returns an API that has one repository, and accepts one token.
func New(repository, token string) *API {
	return &API{names: []string{repository}, token: token, statuses: map[types.CommitID][]Status{}}
}

// Rename gives the repository another name, or another owner.
func (a *API) Rename(repository string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.names = append(a.names, repository)
}

// ReplaceToken makes the token expire, and accepts another in its place.
func (a *API) ReplaceToken(token string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.token = token
}

// Status returns the newest status with a context on a commit, which is the one that a branch rule or a merge queue
// looks at. It returns the zero value if there is none.
func (a *API) Status(commit types.CommitID, context string) Status {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, status := range slices.Backward(a.statuses[commit]) {
		if strings.EqualFold(status.Context, context) {
			return status
		}
	}
	return Status{}
}

// Links returns the target URL of every status that has been set.
func (a *API) Links() (links []string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, statuses := range a.statuses {
		for _, status := range statuses {
			links = append(links, status.TargetURL)
		}
	}
	return links
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.failedLogins = slices.DeleteFunc(a.failedLogins, func(at time.Time) bool { return time.Since(at) > failedLoginPeriod })
	repository, commit, isStatus := strings.Cut(r.URL.Path, "/statuses/")
	name := strings.TrimPrefix(repository, "/repos/")
	current := a.names[len(a.names)-1]
	switch {
	case len(a.failedLogins) >= maxFailedLogins:
		answer(w, http.StatusForbidden, "message", "Maximum number of login attempts exceeded. Please try again later.")
	case r.Header.Get("Authorization") != "Bearer "+a.token:
		a.failedLogins = append(a.failedLogins, time.Now())
		answer(w, http.StatusUnauthorized, "message", "Bad credentials")
	case repository != repositoryByNumber && !slices.Contains(a.names, name):
		answer(w, http.StatusNotFound, "message", "Not Found")
	case repository != repositoryByNumber && name != current:
		redirect(w, r, repositoryByNumber+strings.TrimPrefix(r.URL.Path, repository))
	case isStatus && r.Method == http.MethodPost:
		a.createStatus(w, r, types.CommitID(commit))
	case isStatus:
		// A client that turns its POST into a GET on a redirect gets a list of statuses, and has set none.
		_ = json.NewEncoder(w).Encode(a.statuses[types.CommitID(commit)]) // a failure is the client's to notice
	default:
		answer(w, http.StatusOK, "full_name", current)
	}
}

func (a *API) createStatus(w http.ResponseWriter, r *http.Request, commit types.CommitID) {
	var status Status
	if err := json.NewDecoder(r.Body).Decode(&status); err != nil {
		answer(w, http.StatusBadRequest, "message", "Problems parsing JSON")
		return
	}
	if !slices.Contains([]string{"error", "failure", "pending", "success"}, status.State) || utf8.RuneCountInString(status.Description) > 140 {
		answer(w, http.StatusUnprocessableEntity, "message", "Validation Failed")
		return
	}
	a.statuses[commit] = append(a.statuses[commit], status)
	answer(w, http.StatusCreated, "state", status.State)
}

func redirect(w http.ResponseWriter, r *http.Request, path string) {
	// A request that has passed through a server has no scheme, and the tests' servers have no TLS.
	scheme := "http"
	if r.URL.Scheme != "" {
		scheme = r.URL.Scheme
	}
	w.Header().Set("Location", scheme+"://"+r.Host+path)
	code := http.StatusTemporaryRedirect
	if r.Method == http.MethodGet {
		code = http.StatusMovedPermanently
	}
	answer(w, code, "message", "Moved Permanently")
}

// answer sends a JSON object with one field.
func answer(w http.ResponseWriter, code int, key, value string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]string{key: value}) // a failure is the client's to notice
}
