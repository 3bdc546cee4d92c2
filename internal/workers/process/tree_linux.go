package process

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ownProgram returns a path that works even after the program's file was replaced or deleted.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// claimDescendants makes this process the parent of all orphans below it, and tags it and its
// descendants for KillStrays.
//
// The tag is the soft limit on file locks, which Linux has not enforced since
// 2.4. Every process inherits it, and unlike the environment nothing clears it.
func claimDescendants(mark string) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Every kernel that Go runs on has this.
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil {
		limit.Cur = tagOf(mark)
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit) // Under a finite hard limit this fails, and there is no tag.
	}
}

// nameBits is how many low bits of a tag are a hash of the path's last element. The others are
// a hash of its folder, so that KillStrays can match all paths in a folder.
const nameBits = 24

func tagOf(path string) uint64 {
	return hashOf(filepath.Dir(path))<<nameBits | hashOf(filepath.Base(path))&(1<<nameBits-1)
}

// hashOf returns 38 bits, of which the highest is set. A tag is thus neither a limit that anyone
// would set, nor "unlimited".
func hashOf(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])>>26 | 1<<37
}

// killGroup has nothing to do: with no child left, a subreaper has no descendant either.
func killGroup(int) {}

func (t *tree) signal(signal syscall.Signal) {
	for _, pid := range withDescendants(childrenByParent(), os.Getpid())[1:] {
		_ = syscall.Kill(pid, signal) // The process may have just ended.
	}
}

// KillStrays kills the processes of supervisors whose mark is dir or lies directly in
// it, with their descendants, and waits for them to die. It returns how many there were.
func KillStrays(dir string) int {
	killed := map[int]bool{}
	for giveUp := time.Now().Add(killTimeout); time.Now().Before(giveUp); time.Sleep(5 * time.Millisecond) {
		children := childrenByParent()
		var marked []int
		for _, pids := range children {
			for _, pid := range pids {
				if pid != os.Getpid() && (killed[pid] || isTagged(pid, dir)) {
					marked = append(marked, pid)
				}
			}
		}
		if len(marked) == 0 {
			break
		}
		for _, pid := range withDescendants(children, marked...) {
			killed[pid] = true
			_ = syscall.Kill(pid, syscall.SIGKILL) // The process may have just ended.
		}
	}
	return len(killed)
}

func isTagged(pid int, dir string) bool {
	var limit unix.Rlimit
	// The limits of other users' processes cannot be read, and those are not ours to kill.
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && (limit.Cur == tagOf(dir) || limit.Cur>>nameBits == hashOf(dir))
}

// childrenByParent returns the IDs of the living processes, by the ID of their parent.
func childrenByParent() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // After an error, a partial list is the best there is.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // The process may have just ended.
		// The name, in brackets, may hold anything. After it come the state, the parent, and at index 17 the
		// number of threads. A zombie with other threads left is still alive.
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
