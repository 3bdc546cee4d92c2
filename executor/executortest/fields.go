package executortest

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/scheduler/scheduler/types"
)

// impossibleImage is not a valid name, so no container can be made from it, and no registry is asked for it.
const impossibleImage = "No Such Image"

// runUnlessRefused runs a request that uses a field which an executor may not support. An executor refuses it by
// rejecting the trigger, or by ending the attempt as a mishap that is not the commit's fault. Either way it must say why,
// and must not run the command.
func (s *suite) runUnlessRefused(request *types.TaskRequest) (_ types.TaskResult, ran bool) {
	s.Helper()
	if !s.IgnoresNoField {
		s.Skip("the executor may ignore the fields that it does not know")
	}
	// The marker cannot be written from within a container, which is of no concern here.
	marker := filepath.Join(s.TempDir(), "ran")
	request.Command = append([]string{"sh", "-c", `touch "$0" 2>/dev/null; exec "$@"`, marker}, request.Command...)
	result, err := s.Executor.TriggerTask(s.Context(), request)
	if errors.Is(err, types.ErrRejected) {
		return result, false
	}
	result = s.await(must[types.TaskResult](s)(result, err).ExecutorID)
	if result.Status != types.TaskMishap || result.Failed() {
		return result, true
	}
	if _, err := os.Stat(marker); err == nil || result.Detail == "" {
		s.Errorf("an attempt that is refused must say why, and must not run; got %+v", result)
	}
	return result, false
}

// expectOutputs checks that a request is refused, or else succeeds with exactly these outputs.
func (s *suite) expectOutputs(request *types.TaskRequest, want map[string]string) {
	s.Helper()
	result, ran := s.runUnlessRefused(request)
	if !ran {
		s.Log("the executor refuses the request")
		return
	}
	equal(s, "the status", result.Status, types.TaskSuccess)
	equal(s, "the outputs", s.GetFiles(result.Outputs), want)
}

func (s *suite) workingDirectory() {
	for _, withReports := range []bool{false, true} {
		request := s.request(`cat here >made && cp made report.xml && [ "${PATH%%:*}" -ef ../../bin ]`)
		request.WorkingDirectory = "-a/b c"
		request.Inputs = s.PutFiles(map[string]string{"-a/b c/here": "inner\n", "here": "outer\n", "bin/tool": "x"})
		// Every other path stays relative to the task's folder.
		request.Outputs, request.EnvPrefixes = []string{"-a/b c/made", "made"}, map[string][]string{"PATH": {"bin"}}
		want := map[string]string{"-a/b c/made": "inner\n"}
		if withReports && s.KeepsReports {
			request.Reports = []string{"-a/*/report.xml"}
			want[types.ReportsFolder+"/-a/b c/report.xml"] = "inner\n"
		}
		s.expectOutputs(request, want)
	}
}

func (s *suite) outputPatterns() {
	const write = `mkdir -p "out/a b/c" out/tmp logs && echo made | tee top.js out/1.js "out/a b/c/2.js" out/3.css out/tmp/4.js logs/new logs/old >/dev/null`
	matched := s.request(write)
	matched.Outputs, matched.OutputPatterns = []string{"logs/new"}, []string{"out/**/*.js", "never/*"}
	s.expectOutputs(matched, map[string]string{"logs/new": "made\n", "out/1.js": "made\n", "out/a b/c/2.js": "made\n", "out/tmp/4.js": "made\n"})

	excluded := s.request(write)
	excluded.Outputs, excluded.OutputExcludes = []string{"logs", "out"}, []string{"**/old", "out/tmp", "out/*.{js,css}"}
	s.expectOutputs(excluded, map[string]string{"logs/new": "made\n", "out/a b/c/2.js": "made\n"})
}

// containers asks for containers that nobody can provide, so an executor that runs the command has ignored the request.
func (s *suite) containers() {
	inContainer, withService := s.request("true"), s.request("true")
	inContainer.Image, inContainer.NeedsContainer = impossibleImage, true
	withService.Image, withService.Services = s.Image, []types.Service{{Name: "db", Image: impossibleImage}}
	for field, request := range map[string]*types.TaskRequest{"NeedsContainer": inContainer, "Services": withService} {
		if result, ran := s.runUnlessRefused(request); ran {
			s.Errorf("the executor has ignored %s: the attempt ended as %+v", field, result)
		}
	}
}

func (s *suite) noNetwork() {
	// Without a network, the table of routes has only its heading.
	request := s.request(`{ read -r heading; ! read -r route; } </proc/net/route`)
	request.Image, request.NeedsContainer, request.NoNetwork = s.Image, true, true
	if result, ran := s.runUnlessRefused(request); ran && (s.Image == "" || result.Status != types.TaskSuccess) {
		s.Errorf("the executor has ignored NoNetwork: the attempt ended as %+v", result)
	}
}
