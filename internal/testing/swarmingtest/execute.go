package swarmingtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.chromium.org/luci/swarming/server/model"
	"go.chromium.org/luci/swarming/server/tasks"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const heartbeat = 50 * time.Millisecond

const outDirPlaceholder = "${ISOLATED_OUTDIR}"

// execute runs a task as Swarming's own bot does, which is the Python program client/run_isolated.py in luci-py. It
// shares no code with our worker, so that a bug cannot hide in both. It installs no packages and keeps no caches.
func (l *Lab) execute(b *bot, request *model.TaskRequest) Outcome {
	p := &request.TaskSlices[0].Properties
	home := assert.Must(os.MkdirTemp("", "bot"))
	defer func() { l.must(os.RemoveAll(home)) }()
	dir, outDir, tmpDir := filepath.Join(home, "work"), filepath.Join(home, "out"), filepath.Join(home, "tmp")
	l.must(errors.Join(os.Mkdir(dir, 0o700), os.Mkdir(outDir, 0o700), os.Mkdir(tmpDir, 0o700)))
	env := append(environment(p, dir), "TMPDIR="+tmpDir)

	// The input root is the bot's only source for the address of the content store. Without one, the bot has
	// no folder for outputs.
	root := p.CASInputRoot
	hasStore := root.CASInstance != ""
	if !hasStore && strings.Contains(strings.Join(slices.Concat(p.Command, env), " "), outDirPlaceholder) {
		return Outcome{TaskError: true}
	}
	if hasStore && l.CAS.download(types.Digest{Hash: root.Digest.Hash, Size: root.Digest.SizeBytes}, dir) != nil {
		return Outcome{TaskError: true, ClientError: &tasks.ClientError{MissingCAS: []model.CASReference{root}}}
	}
	// The working directory is made if it is missing. Every other path stays relative to the task's folder.
	workingDir := filepath.Join(dir, p.RelativeCwd)
	l.must(os.MkdirAll(workingDir, 0o700))
	l.makeParents(dir, p.Outputs)
	for _, cache := range p.Caches {
		at := filepath.Join(dir, cache.Path)
		if _, err := os.Stat(at); err == nil {
			return Outcome{TaskError: true}
		}
		l.must(os.MkdirAll(at, 0o700))
	}

	log := assert.Must(os.Create(filepath.Join(home, "log")))
	defer log.Close()
	argv := expandPlaceholders(p.Command, outDir)
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.Env, command.Stdout, command.Stderr = workingDir, expandPlaceholders(env, outDir), log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if command.Start() != nil {
		return Exited(1)
	}
	outcome := l.supervise(b, request, command, log)
	outcome.Output = assert.Must(os.ReadFile(log.Name()))

	// The bot takes its caches back before it looks for outputs.
	for _, cache := range p.Caches {
		l.must(os.RemoveAll(filepath.Join(dir, cache.Path)))
	}
	if hasStore {
		outcome.CASOutputRoot = l.uploadOutputs(dir, outDir, p.Outputs)
	}
	return outcome
}

func expandPlaceholders(texts []string, outDir string) (expanded []string) {
	replacer := strings.NewReplacer(outDirPlaceholder, outDir, "${EXECUTABLE_SUFFIX}", "")
	for _, text := range texts {
		expanded = append(expanded, replacer.Replace(text))
	}
	return expanded
}

func (l *Lab) makeParents(dir string, paths []string) {
	for _, path := range paths {
		l.must(os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700))
	}
}

// uploadOutputs adds a task's outputs to what it has put in outDir, and uploads that folder unless it is empty.
func (l *Lab) uploadOutputs(dir, outDir string, outputs []string) model.CASReference {
	l.makeParents(outDir, outputs)
	for _, output := range outputs {
		copyTargets(filepath.Join(dir, output), filepath.Join(outDir, output))
	}
	if len(assert.Must(os.ReadDir(outDir))) == 0 {
		return model.CASReference{}
	}
	tree, err := l.CAS.upload(outDir)
	l.must(err)
	return model.CASReference{CASInstance: CASInstance, Digest: model.CASDigest{Hash: tree.Hash, SizeBytes: tree.Size}}
}

// copyTargets copies a file or a folder, with each symlink replaced by its target. Like the bot, it silently leaves
// out whatever it cannot copy, such as a broken link or an output that the task did not make.
func copyTargets(from, to string) {
	target, err := filepath.EvalSymlinks(from)
	if err != nil {
		return
	}
	entries, err := os.ReadDir(target)
	if err != nil {
		_ = os.Link(target, to)
		return
	}
	if os.MkdirAll(to, 0o700) != nil {
		return
	}
	for _, entry := range entries {
		copyTargets(filepath.Join(target, entry.Name()), filepath.Join(to, entry.Name()))
	}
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

// supervise waits for a command, and stops it if it reaches a time limit or the task is canceled. Like the bot, it sends
// TERM to the command's own process, and after the grace period KILL to its process group.
func (l *Lab) supervise(b *bot, request *model.TaskRequest, command *exec.Cmd, log *os.File) Outcome {
	p := &request.TaskSlices[0].Properties
	exited, began := make(chan error), time.Now()
	go func() { exited <- command.Wait() }()
	defer func() { _ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }() // Nothing may be left to kill.
	var tooLong, tooSilent bool
	var killAt time.Time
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
		if !killAt.IsZero() {
			if time.Now().After(killAt) {
				_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // It may just have ended.
			}
			continue
		}
		tooLong = time.Since(began) > shortenedLimit(p.ExecutionTimeoutSecs)
		tooSilent = p.IOTimeoutSecs > 0 && time.Since(assert.Must(log.Stat()).ModTime()) > shortenedLimit(p.IOTimeoutSecs)
		if tooLong || tooSilent || l.mustStop(b, request) {
			_ = command.Process.Signal(syscall.SIGTERM) // It may just have ended.
			killAt = time.Now().Add(time.Duration(p.GracePeriodSecs) * time.Second)
		}
	}
}
