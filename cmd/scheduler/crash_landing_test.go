package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// A hook of the remote, or the task, holds the service at one step until it has been killed. If the change is on main by then,
// somebody undoes it and deletes its branch, so that only the stored intent can show that it has landed.
func TestAChangeLandsOnceWhereverTheServiceIsKilled(t *testing.T) {
	const hold = `[ -e %[1]s/go ] || { echo $$ >%[1]s/held; until [ -e %[1]s/go ]; do sleep 0.02; done; %[2]s; }`
	for _, c := range []struct{ name, file, then string }{
		{"in its task", "task.sh", "true"},
		{"in a push that is lost", "hooks/pre-receive", "exit 1"},
		{"in a push that goes on", "hooks/pre-receive", "true"},
		{"before the answer to its push", "hooks/post-receive", "true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, remote := newProject(t), gittest.New(t, "--bare")
			first := p.Commit("first", files{"tasks.yaml": fmt.Sprintf(`tasks: {test: {command: '[ ! -e feature ] || sh %s/task.sh'}}`, remote.Dir)})
			p.Commit("the change", files{"feature": ""})
			p.Git("push", "-q", remote.Dir, string(first)+":refs/heads/main", "HEAD:refs/heads/change")
			remote.Write(files{"task.sh": ""})
			remote.Write(files{c.file: "#!/bin/sh\n" + fmt.Sprintf(hold, p.shared, c.then)})
			release := func() { gittest.WriteFiles(t, p.shared, files{"go": ""}) }
			t.Cleanup(release)

			s := p.serve(fmt.Sprintf("repos: [{url: %q, branches: [main], queue: {method: squash}}]", remote.Dir))
			s.runClient(0, "land", "change")
			held := proctest.PIDs(t, filepath.Join(p.shared, "held"), 1)
			_, _ = s.Process.Kill(), s.Wait()
			release()
			proctest.Eventually(t, "the step has ended", func() bool { return len(proctest.Alive(held)) == 0 })
			want := []string{"the change", "first"}
			if c.file == "hooks/post-receive" {
				p.Git("fetch", "-q", remote.Dir, "main")
				p.Git("reset", "-q", "--hard", "FETCH_HEAD")
				p.Commit("undo it", files{"feature": gittest.Deleted})
				p.Git("push", "-q", remote.Dir, "main", ":change")
				want = append([]string{"undo it"}, want...)
			}

			mirrors := assert.Must(filepath.Glob(filepath.Join(p.data, "*", "app-*")))
			assert.Equal(t, "mirrors", len(mirrors), 1)
			assert.Equal(t, "moving the mirror away", os.Rename(mirrors[0], filepath.Join(t.TempDir(), "mirror")), nil)
			s = s.restart(p)
			s.await(func(l logLine) bool { return l.Msg == "a change has left the merge queue" })
			s.expect(0, "queue --json", `"state": ?"landed"`)
			assert.Equal(t, "main", strings.Split(remote.Git("log", "--format=%s", "main"), "\n"), want)
		})
	}
}
