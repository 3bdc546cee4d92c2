package process

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ownProgram works even after the program's file was replaced or deleted.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // every kernel that Go runs on has it
}

// sweepGroup has nothing to do: with no child left, a subreaper has no descendant either.
func sweepGroup(int) {}

func (t *tree) signal(signal syscall.Signal) {
	for _, pid := range withDescendants(childrenByParent(), os.Getpid())[1:] {
		_ = syscall.Kill(pid, signal) // it may have just ended
	}
}

// KillStrays kills the processes of supervisors whose mark is dir or lies under
// it, with their descendants, and waits for them to die. It returns how many there were.
func KillStrays(dir string) int {
	killed := map[int]bool{}
	for giveUp := time.Now().Add(killPatience); time.Now().Before(giveUp); time.Sleep(5 * time.Millisecond) {
		children := childrenByParent()
		var marked []int
		for _, pids := range children {
			for _, pid := range pids {
				if pid != os.Getpid() && (killed[pid] || isMarked(pid, dir)) {
					marked = append(marked, pid)
				}
			}
		}
		if len(marked) == 0 {
			break
		}
		for _, pid := range withDescendants(children, marked...) {
			killed[pid] = true
			_ = syscall.Kill(pid, syscall.SIGKILL) // as above
		}
	}
	return len(killed)
}

func isMarked(pid int, dir string) bool {
	environment, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ") // others' are not ours to kill
	for variable := range strings.SplitSeq(string(environment), "\x00") {
		if mark, found := strings.CutPrefix(variable, markVariable+"="); found {
			return mark == dir || strings.HasPrefix(mark, dir+"/")
		}
	}
	return false
}

// childrenByParent lists the living processes.
func childrenByParent() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // a partial list is the best there is
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have just ended
		// The name, in brackets, may hold anything. After it come the state, the parent, and at 17 the threads.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 17 && (fields[0] != "Z" || fields[17] != "1") {
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}

// withDescendants returns the roots, and then all below them. It empties children as it goes.
func withDescendants(children map[int][]int, roots ...int) []int {
	for i := 0; i < len(roots); i++ {
		pid := roots[i]
		roots = append(roots, children[pid]...)
		delete(children, pid)
	}
	return roots
}
