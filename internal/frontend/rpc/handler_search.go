package rpc

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

const (
	defaultPage, largestPage = 100, 1000
	// maxScanned bounds the records that one call looks at. A page may thus be short.
	maxScanned = 10_000
)

// page is a request's place in a list.
type page struct {
	size int
	// after is what the token holds: the last item of the page before.
	after string
}

func pageOf(size int32, token string) (page, error) {
	after, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil {
		return page{}, errBadToken()
	} else if size < 0 || size > largestPage {
		return page{}, invalid("page_size must be from 1 to %d", largestPage)
	}
	return page{size: cmp.Or(int(size), defaultPage), after: string(after)}, nil
}

func errBadToken() error { return invalid("page_token must be a next_page_token of the same list") }

func tokenAfter(item string) string { return base64.RawURLEncoding.EncodeToString([]byte(item)) }

// search goes through records from the newest, as far as an index narrows them down, and picks the rest itself.
type search[T any] struct {
	read     func(before db.Position, count int) ([]*T, error)
	position func(*T) db.Position
	matches  func(*T) bool
}

func (s search[T]) run(size int32, token string) (found []*T, next string, err error) {
	p, err := pageOf(size, token)
	if err != nil {
		return nil, "", err
	}
	var at db.Position
	if micros, id, _ := strings.Cut(p.after, " "); token != "" {
		n, err := strconv.ParseInt(micros, 10, 56)
		if at = (db.Position{Created: time.UnixMicro(n), ID: id}); err != nil || id == "" {
			return nil, "", errBadToken()
		}
	}
	for scanned, count := 0, p.size+1; scanned < maxScanned; scanned, count = scanned+count, largestPage {
		records, err := s.read(at, count)
		if err != nil {
			return nil, "", err
		}
		for _, record := range records {
			if s.matches(record) {
				if len(found) == p.size {
					return found, tokenAt(at), nil
				}
				found = append(found, record)
			}
			at = s.position(record)
		}
		if len(records) < count {
			return found, "", nil
		}
	}
	return found, tokenAt(at), nil
}

func tokenAt(p db.Position) string { return tokenAfter(fmt.Sprint(p.Created.UnixMicro(), " ", p.ID)) }

// scope is the part of a search that tasks and jobs share.
type scope struct {
	// repo is empty for all, and commits nil.
	repo           types.Repo
	commits        []types.CommitID
	name, contains string
}

func (a *API) scopeOf(ctx context.Context, repoName, revision, name, contains string) (scope, error) {
	s := scope{name: name, contains: strings.ToLower(contains)}
	if revision != "" {
		w, commit, err := a.place(ctx, repoName, revision)
		if err == nil {
			s.repo, s.commits = w.Name, []types.CommitID{commit}
		}
		return s, err
	}
	found, err := a.Repos(repoName)
	if len(found) == 1 {
		s.repo = found[0].Name
	}
	return s, err
}

func (s scope) has(repo types.Repo, name string) bool {
	return is(repo, s.repo) && is(name, s.name) && (s.contains == "" || strings.Contains(strings.ToLower(name), s.contains))
}

// is reports whether a value is the wanted one, if any is.
func is[T ~string](value, wanted T) bool { return wanted == "" || value == wanted }

// ListTasks implements the API.
func (a *API) ListTasks(ctx context.Context, r *pb.ListTasksRequest) (*pb.ListTasksResponse, error) {
	s, scopeErr := a.scopeOf(ctx, r.Repo, r.Commit, r.Name, r.NameContains)
	status, err := oneOf("status", r.Status, types.TaskPending, types.TaskRunning, types.TaskSuccess, types.TaskFailure, types.TaskMishap)
	if err := cmp.Or(scopeErr, err); err != nil {
		return nil, err
	}
	q := db.TaskQuery{Commits: s.commits, Unfinished: status != "" && !status.Done()}
	if s.repo != "" && (s.commits != nil || s.name != "") {
		q.Repo, q.Name = s.repo, types.TaskName(s.name)
	}
	found, next, err := search[types.Task]{
		read: func(before db.Position, count int) ([]*types.Task, error) {
			q.Before, q.Newest = before, count
			return a.DB.Tasks(ctx, q)
		},
		position: func(t *types.Task) db.Position { return db.Position{Created: t.Created, ID: string(t.ID)} },
		matches: func(t *types.Task) bool {
			return s.has(t.Repo, string(t.Name)) && is(t.Status, status) && is(string(t.Pool), r.Pool) && is(string(t.Machine), r.Machine)
		},
	}.run(r.PageSize, r.PageToken)
	return &pb.ListTasksResponse{Tasks: a.tasks(found), NextPageToken: next}, err
}

// ListJobs implements the API.
func (a *API) ListJobs(ctx context.Context, r *pb.ListJobsRequest) (*pb.ListJobsResponse, error) {
	s, scopeErr := a.scopeOf(ctx, r.Repo, r.Commit, r.Name, r.NameContains)
	status, statusErr := oneOf("status", r.Status, types.JobInProgress, types.JobSuccess, types.JobFailure, types.JobMishap, types.JobCanceled)
	kind, err := oneOf("kind", r.Kind, types.JobRegular, types.JobForced, types.JobTry, types.JobPeriodic)
	if err := cmp.Or(scopeErr, statusErr, err); err != nil {
		return nil, err
	}
	q := db.JobQuery{Requests: r.Ref != "" || kind != "" && kind != types.JobRegular}
	q.OpenRequests = q.Requests && status == types.JobInProgress
	jobs := search[types.Job]{
		read: func(before db.Position, count int) ([]*types.Job, error) {
			q.Before, q.Newest = before, count
			return a.DB.Jobs(ctx, q)
		},
		position: jobPosition,
		matches: func(j *types.Job) bool {
			ofRef := r.Ref == "" || slices.Contains(repo.RefsNamed(r.Ref), j.Patch.Ref)
			return s.has(j.Repo, string(j.Name)) && is(j.Status, status) && is(j.Kind, kind) && ofRef
		},
	}
	if s.commits != nil {
		q.Repo, q.Commits = s.repo, s.commits
		all, err := a.jobsAt(ctx, q)
		if err != nil {
			return nil, err
		}
		jobs.read = func(before db.Position, count int) ([]*types.Job, error) {
			rest := slices.DeleteFunc(slices.Clone(all), func(j *types.Job) bool { return before.ID != "" && jobPosition(j).Compare(before) >= 0 })
			return rest[:min(count, len(rest))], nil
		}
	}
	found, next, err := jobs.run(r.PageSize, r.PageToken)
	response := &pb.ListJobsResponse{NextPageToken: next}
	for _, j := range found {
		response.Jobs = append(response.Jobs, jobOf(j))
	}
	return response, err
}

func jobPosition(j *types.Job) db.Position { return db.Position{Created: j.Created, ID: string(j.ID)} }

// jobsAt returns a commit's jobs, newest first, with the regular ones that are not stored yet.
func (a *API) jobsAt(ctx context.Context, q db.JobQuery) ([]*types.Job, error) {
	var regular []types.Job
	jobs, err := a.DB.Jobs(ctx, q)
	if err == nil && !q.Requests {
		regular, err = a.Requests.JobsAt(ctx, q.Repo, q.Commits[0])
	}
	stored := map[types.JobID]bool{}
	for _, j := range jobs {
		stored[j.ID] = true
	}
	for i, j := range regular {
		if !stored[j.ID] {
			jobs = append(jobs, &regular[i])
		}
	}
	slices.SortFunc(jobs, func(a, b *types.Job) int { return jobPosition(b).Compare(jobPosition(a)) })
	return jobs, err
}
