package githubtest

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/types"
)

// Status is a commit status.
type Status struct {
	State       string `json:"state"`
	Description string `json:"description"`
	Context     string `json:"context"`
	TargetURL   string `json:"target_url"`
}

// CheckRun is a check run, with all the annotations that it was given.
type CheckRun = gh.CheckRun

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

// CheckRuns returns the check runs with a name on a commit, oldest first.
func (a *API) CheckRuns(commit types.CommitID, name string) []CheckRun {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.checkRunsOf(string(commit), name)
}

func (a *API) checkRunsOf(commit, name string) (runs []CheckRun) {
	for _, run := range a.checkRuns {
		if run.GetHeadSHA() == commit && run.GetName() == name {
			runs = append(runs, *run)
		}
	}
	return runs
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

func (a *API) addStatusRoutes() {
	a.routes.HandleFunc("POST /repo/statuses/{commit}", a.createStatus)
	// A client that turns its POST into a GET on a redirect gets a list of statuses, and has set none.
	a.routes.HandleFunc("GET /repo/statuses/{commit}", func(w http.ResponseWriter, r *http.Request) {
		replyPage(w, r, a.statuses[types.CommitID(r.PathValue("commit"))])
	})
	a.routes.HandleFunc("GET /repo/commits/{commit}/check-runs", func(w http.ResponseWriter, r *http.Request) {
		// By default the list has only the newest run of each name.
		var list gh.ListCheckRunsResults
		if runs := a.checkRunsOf(r.PathValue("commit"), r.URL.Query().Get("check_name")); len(runs) > 0 {
			list.CheckRuns = []*CheckRun{&runs[len(runs)-1]}
		}
		reply(w, http.StatusOK, list)
	})
	a.routes.HandleFunc("POST /repo/check-runs", func(w http.ResponseWriter, r *http.Request) {
		if run, ok := a.readCheckRun(w, r); ok {
			run.ID, run.App = new(int64(len(a.checkRuns)+1)), &gh.App{ID: new(int64(AppID))}
			a.checkRuns = append(a.checkRuns, &run)
			reply(w, http.StatusCreated, run)
		}
	})
	a.routes.HandleFunc("PATCH /repo/check-runs/{number}", a.updateCheckRun)
}

func (a *API) createStatus(w http.ResponseWriter, r *http.Request) {
	status, ok := decode[Status](w, r)
	if !ok {
		return
	}
	hasEmoji := strings.ContainsFunc(status.Description, func(r rune) bool { return r > 0xFFFF })
	if !slices.Contains([]string{"error", "failure", "pending", "success"}, status.State) || utf8.RuneCountInString(status.Description) > 140 || hasEmoji {
		refuse(w, http.StatusUnprocessableEntity, "Validation Failed")
		return
	}
	commit := types.CommitID(r.PathValue("commit"))
	a.statuses[commit] = append(a.statuses[commit], status)
	reply(w, http.StatusCreated, status)
}

func (a *API) readCheckRun(w http.ResponseWriter, r *http.Request) (run CheckRun, ok bool) {
	if a.caller != appAccount || a.app.permissions.GetChecks() != "write" {
		refuse(w, http.StatusForbidden, "Resource not accessible by integration")
		return run, false
	}
	run, ok = decode[CheckRun](w, r)
	if !ok {
		return run, false
	}
	output := run.GetOutput()
	incomplete := func(a *gh.CheckRunAnnotation) bool {
		return a.GetPath() == "" || a.GetStartLine() < 1 || a.GetEndLine() < a.GetStartLine() || a.GetMessage() == "" || utf8.RuneCountInString(a.GetTitle()) > 255
	}
	if run.GetName() == "" || (run.GetStatus() == "completed") != (run.Conclusion != nil) || output.GetTitle() == "" || output.GetSummary() == "" ||
		len(output.GetSummary()) > 65535 || len(output.Annotations) > 50 || slices.ContainsFunc(output.Annotations, incomplete) {
		refuse(w, http.StatusUnprocessableEntity, "Validation Failed")
		return run, false
	}
	return run, true
}

func (a *API) updateCheckRun(w http.ResponseWriter, r *http.Request) {
	run := byNumber(w, r, a.checkRuns)
	if run == nil {
		return
	}
	update, ok := a.readCheckRun(w, r)
	if !ok {
		return
	}
	update.Output.Annotations = slices.Concat(run.Output.Annotations, update.Output.Annotations)
	run.Output, run.DetailsURL, run.ExternalID = update.Output, update.DetailsURL, update.ExternalID
	// A run that has ended does not begin again.
	if update.Conclusion != nil || run.Conclusion == nil {
		run.Status, run.Conclusion = update.Status, update.Conclusion
	}
	reply(w, http.StatusOK, run)
}
