package github

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	maxDescriptionRunes = 140
	maxTitleRunes       = 255
	// maxAnnotations is how many GitHub takes in one call.
	maxAnnotations  = 50
	maxMessageRunes = 1000
	// maxSummaryBytes leaves some room below GitHub's limit of 65,535.
	maxSummaryBytes = 60_000

	completed = "completed"
)

// SetStatus implements githost.Host.
func (h *Host) SetStatus(ctx context.Context, status githost.Status) error {
	if h.app != nil {
		return h.setCheckRun(ctx, status)
	}
	_, err := write(ctx, h, "set a status", func(ctx context.Context) (*gh.RepoStatus, *gh.Response, error) {
		return h.client.Repositories.CreateStatus(ctx, h.owner, h.name, string(status.Commit), gh.RepoStatus{
			State: new(string(status.State)), TargetURL: &status.URL, Context: &status.Context,
			Description: new(oneLine(status.Description, maxDescriptionRunes)),
		})
	})
	return err
}

// oneLine drops the characters outside Unicode's Basic Multilingual Plane, such as most emoji, which GitHub refuses in
// short fields.
func oneLine(text string, maxRunes int) string {
	return githost.Shorten(strings.Map(func(r rune) rune {
		if r > 0xFFFF {
			return -1
		}
		return r
	}, text), maxRunes)
}

// setCheckRun updates the check run that is under way. One that has ended cannot begin again, and would keep its
// annotations, so a new one takes its place. GitHub shows the newest of each name.
func (h *Host) setCheckRun(ctx context.Context, status githost.Status) error {
	commit := string(status.Commit)
	runs, err := read(ctx, h, "list the check runs", func(ctx context.Context) (*gh.ListCheckRunsResults, *gh.Response, error) {
		return h.client.Checks.ListCheckRunsForRef(ctx, h.owner, h.name, commit, &gh.ListCheckRunsOptions{CheckName: &status.Context, AppID: &h.options.AppID})
	})
	if err != nil {
		return err
	}
	var newest *gh.CheckRun
	for _, run := range runs.CheckRuns {
		if run.GetID() > newest.GetID() {
			newest = run
		}
	}
	state, conclusion := checkState(status.State)
	output := checkOutput(status)
	_, err = write(ctx, h, "set a check run", func(ctx context.Context) (*gh.CheckRun, *gh.Response, error) {
		if newest != nil && newest.GetStatus() != completed {
			return h.client.Checks.UpdateCheckRun(ctx, h.owner, h.name, newest.GetID(), gh.UpdateCheckRunOptions{
				Name: status.Context, DetailsURL: &status.URL, ExternalID: &status.RerunToken, Status: &state, Conclusion: conclusion, Output: output,
			})
		}
		return h.client.Checks.CreateCheckRun(ctx, h.owner, h.name, gh.CreateCheckRunOptions{
			Name: status.Context, HeadSHA: commit, DetailsURL: &status.URL, ExternalID: &status.RerunToken, Status: &state, Conclusion: conclusion, Output: output,
		})
	})
	return err
}

// checkState never gives "neutral" or "skipped", which a branch's rules take for a pass.
func checkState(state githost.StatusState) (status string, conclusion *string) {
	switch state {
	case githost.Pending:
		return "in_progress", nil
	case githost.Success:
		return completed, new("success")
	}
	return completed, new("failure")
}

func checkOutput(status githost.Status) *gh.CheckRunOutput {
	output := &gh.CheckRunOutput{Title: new(oneLine(status.Description, maxTitleRunes))}
	summary := githost.CodeBlock(githost.Shorten(status.Description, maxMessageRunes))
	leftOut := 0
	for _, test := range status.Failures {
		title := githost.Shorten(fmt.Sprintf("%s: %s", test.Task, test.Name), maxTitleRunes)
		message := githost.Shorten(cmp.Or(test.Message, "The test has failed."), maxMessageRunes)
		block := "\n\n" + githost.CodeBlock(title+"\n\n"+message)
		if len(summary)+len(block) > maxSummaryBytes {
			leftOut++
		} else {
			summary += block
		}
		// Each update adds its annotations to the earlier ones, so only the last update has any.
		if test.Path != "" && status.State != githost.Pending && len(output.Annotations) < maxAnnotations {
			line := max(test.Line, 1)
			output.Annotations = append(output.Annotations, &gh.CheckRunAnnotation{
				Path: &test.Path, StartLine: &line, EndLine: &line, AnnotationLevel: new("failure"), Title: new(oneLine(title, maxTitleRunes)), Message: &message,
			})
		}
	}
	if leftOut > 0 {
		summary += fmt.Sprintf("\n\n%d more tests have failed.", leftOut)
	}
	output.Summary = &summary
	return output
}
