// Package proctest lets tests follow real processes.
package proctest

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

// patience only bounds a test that has already failed.
const patience = time.Minute

// Eventually waits for something in another process, which has no way to signal it.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// NeedLinux skips a test of what only Linux can do.
func NeedLinux(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can follow processes that leave their group")
	}
}

// PIDs waits until a file has that many lines, and returns them as process IDs.
func PIDs(t testing.TB, path string, count int) []int {
	t.Helper()
	var pids []int
	Eventually(t, "the processes have started", func() bool {
		data, _ := os.ReadFile(path) // it may not exist yet
		pids = nil
		for word := range strings.FieldsSeq(string(data)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
		return strings.Count(string(data), "\n") >= count
	})
	return pids
}

// Alive returns those of the processes that still run.
func Alive(pids []int) (alive []int) {
	for _, pid := range pids {
		stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		if err == nil && !strings.Contains(string(stat), ") Z ") {
			alive = append(alive, pid)
		}
	}
	return alive
}

// StubbornTree is a script for sh that leaves three processes which ignore TERM
// and hold its output: a grandchild, an orphan in a session of its own, and one
// that has also cleared its environment. Each adds its ID to the file $PIDS.
const StubbornTree = `stay='trap "" TERM; echo $$ >>"$0"; exec sleep 600'
sh -c 'sh -c "$0" "$1" & wait' "$stay" "$PIDS" &
(setsid sh -c "$stay" "$PIDS" &)
(env -i PATH="$PATH" setsid sh -c "$stay" "$PIDS" &)
until [ "$(cat "$PIDS" 2>/dev/null | wc -l)" -ge 3 ]; do sleep 0.01; done
`
