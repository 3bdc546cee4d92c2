package gitlabtest

import (
	"cmp"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

type pipeline struct {
	id     int64
	commit types.CommitID
	ref    string
	// jobs are the external jobs that no newer one has replaced.
	jobs []*job
}

type job struct {
	id                            int64
	name, state, description, url string
}

func (s *Server) listStatuses(c *call) (int, any) {
	commit := types.CommitID(c.PathValue("sha"))
	if !s.repo.Has(commit) {
		return refuse(http.StatusNotFound, "404 Commit Not Found")
	}
	var found []object
	for _, p := range s.pipelines {
		for _, j := range p.jobs {
			if p.commit == commit && cmp.Or(c.FormValue("name"), j.name) == j.name {
				found = append(found, object{
					"id": j.id, "sha": commit, "ref": p.ref, "pipeline_id": p.id, "name": j.name, "status": j.state, "description": j.description, "target_url": j.url,
				})
			}
		}
	}
	return c.page(found)
}

func (s *Server) setStatus(c *call) (int, any) {
	commit, ref, state := types.CommitID(c.PathValue("sha")), c.text("ref"), c.text("state")
	if !slices.Contains([]string{"pending", "running", "success", "failed", "canceled", "skipped"}, state) {
		return http.StatusBadRequest, object{"error": "state does not have a valid value"}
	}
	if !s.repo.Has(commit) {
		return refuse(http.StatusNotFound, "404 Commit Not Found")
	}
	for _, field := range []string{"ref", "target_url", "description"} {
		if utf8.RuneCountInString(c.text(field)) > 255 {
			return http.StatusBadRequest, object{"message": object{field: []string{"is too long (maximum is 255 characters)"}}}
		}
	}
	var in *pipeline
	id, named := c.input["pipeline_id"].(float64)
	for _, p := range s.pipelines {
		if p.commit == commit && cmp.Or(ref, p.ref) == p.ref && (!named || p.id == int64(id)) {
			in = p
		}
	}
	if in == nil {
		ref = cmp.Or(append([]string{ref}, s.repo.BranchesWith(commit)...)...)
		if ref == "" {
			return refuse(http.StatusNotFound, "404 References for commit Not Found")
		}
		in = s.addPipeline(commit, ref)
	}
	set := &job{id: s.newID(), name: cmp.Or(c.text("name"), c.text("context"), "default"), state: state, description: c.text("description"), url: c.text("target_url")}
	if i := slices.IndexFunc(in.jobs, func(j *job) bool { return j.name == set.name }); i >= 0 {
		from := in.jobs[i].state
		switch {
		case state == "pending" && (from == "pending" || from == "running"):
			return refuse(http.StatusBadRequest, "Cannot transition status via :enqueue from :"+from)
		case state == "running" && from == "running":
			return refuse(http.StatusBadRequest, "Cannot transition status via :run from :running")
		}
		in.jobs = slices.Delete(in.jobs, i, i+1)
	}
	in.jobs = append(in.jobs, set)
	return http.StatusCreated, object{"id": set.id, "status": state}
}

func (s *Server) addPipeline(commit types.CommitID, ref string) *pipeline {
	added := &pipeline{id: s.newID(), commit: commit, ref: ref}
	s.pipelines = append(s.pipelines, added)
	return added
}

// StartPipeline adds a pipeline, as GitLab's own CI does when a commit reaches a branch.
func (s *Server) StartPipeline(commit types.CommitID, ref string) {
	defer s.lock()()
	s.addPipeline(commit, ref)
}

// Statuses returns a commit's status with that context in each of its pipelines, by the pipeline's ref.
func (s *Server) Statuses(commit types.CommitID, context string) map[string]githost.Status {
	defer s.lock()()
	states := map[string]githost.StatusState{"pending": githost.Pending, "running": githost.Pending, "success": githost.Success, "failed": githost.Failure}
	found := map[string]githost.Status{}
	for _, p := range s.pipelines {
		for _, j := range p.jobs {
			if p.commit == commit && j.name == context {
				found[p.ref] = githost.Status{State: states[j.state], Description: j.description, URL: j.url}
			}
		}
	}
	return found
}

// Status returns a commit's status, which must not be in more than one pipeline.
func (s *Server) Status(commit types.CommitID, context string) (status githost.Status) {
	found := s.Statuses(commit, context)
	if len(found) > 1 {
		s.t.Errorf("the status %s is in several pipelines: %v", context, found)
	}
	for _, only := range found {
		status = only
	}
	return status
}
