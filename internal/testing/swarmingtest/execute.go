package swarmingtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.chromium.org/luci/swarming/server/model"
	"go.chromium.org/luci/swarming/server/tasks"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const heartbeat = 50 * time.Millisecond

// execute runs a task as Swarming's own bot, a Python program, is documented to. It shares no code with our worker, so
// that a bug cannot hide in both. It installs no packages and keeps no caches.
func (l *Lab) execute(b *bot, request *model.TaskRequest) Outcome {
	p := &request.TaskSlices[0].Properties
	home := assert.Must(os.MkdirTemp("", "bot"))
	defer func() { l.must(os.RemoveAll(home)) }()
	dir, outDir := filepath.Join(home, "work"), filepath.Join(home, "out")
	l.must(errors.Join(os.Mkdir(dir, 0o700), os.Mkdir(outDir, 0o700)))
	expand := func(texts []string) (expanded []string) {
		for _, text := range texts {
			expanded = append(expanded, strings.NewReplacer("${ISOLATED_OUTDIR}", outDir, "${EXECUTABLE_SUFFIX}", "").Replace(text))
		}
		return expanded
	}
	if root := p.CASInputRoot; root.CASInstance != "" {
		if l.CAS.download(types.Digest{Hash: root.Digest.Hash, Size: root.Digest.SizeBytes}, dir) != nil {
			return Outcome{TaskError: true, ClientError: &tasks.ClientError{MissingCAS: []model.CASReference{root}}}
		}
	}
	for _, cache := range p.Caches {
		l.must(os.MkdirAll(filepath.Join(dir, cache.Path), 0o700))
	}
	log := assert.Must(os.Create(filepath.Join(home, "log")))
	defer log.Close()
	argv := expand(p.Command)
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.Env, command.Stdout, command.Stderr = dir, expand(environment(p, dir)), log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if command.Start() != nil {
		return Exited(1)
	}
	outcome := l.supervise(b, request, command, log)
	outcome.Output = assert.Must(os.ReadFile(log.Name()))
	for _, output := range p.Outputs {
		l.must(os.MkdirAll(filepath.Dir(filepath.Join(outDir, output)), 0o700))
		_ = os.Rename(filepath.Join(dir, output), filepath.Join(outDir, output)) // the task need not make it
	}
	if len(assert.Must(os.ReadDir(outDir))) > 0 {
		tree, err := l.CAS.upload(outDir)
		l.must(err)
		outcome.CASOutputRoot = model.CASReference{CASInstance: CASInstance, Digest: model.CASDigest{Hash: tree.Hash, SizeBytes: tree.Size}}
	}
	return outcome
}

func environment(p *model.TaskProperties, dir string) (list []string) {
	env := map[string]string{"PATH": os.Getenv("PATH"), "PWD": dir}
	for name, value := range p.Env {
		env[name] = value
		if value == "" {
			delete(env, name)
		}
	}
	for name, prefixes := range p.EnvPrefixes {
		var folders []string
		for _, prefix := range prefixes {
			folders = append(folders, filepath.Join(dir, prefix))
		}
		env[name] = strings.TrimSuffix(strings.Join(append(folders, env[name]), ":"), ":")
	}
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return list
}

// supervise waits for a command, and kills it if it reaches a time limit or the task is canceled.
func (l *Lab) supervise(b *bot, request *model.TaskRequest, command *exec.Cmd, log *os.File) Outcome {
	p := &request.TaskSlices[0].Properties
	exited, began := make(chan error), time.Now()
	go func() { exited <- command.Wait() }()
	var tooLong, tooSilent bool
	for {
		select {
		case err := <-exited:
			code := int64(command.ProcessState.ExitCode())
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && code < 0 {
				code = -int64(exit.Sys().(syscall.WaitStatus).Signal())
			}
			outcome := Exited(code)
			outcome.HardTimeout, outcome.IOTimeout = tooLong, tooSilent
			return outcome
		case <-time.After(heartbeat):
		}
		tooLong = time.Since(began) > shortenedLimit(p.ExecutionTimeoutSecs)
		tooSilent = p.IOTimeoutSecs > 0 && time.Since(assert.Must(log.Stat()).ModTime()) > shortenedLimit(p.IOTimeoutSecs)
		if tooLong || tooSilent || l.mustStop(b, request) {
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // it may just have ended
		}
	}
}
