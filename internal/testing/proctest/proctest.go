// Package proctest helps tests that run real processes. It builds the program, waits for conditions, and checks which
// processes are alive.
package proctest

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

// waitTimeout is generous because only a test that is going to fail waits that long.
const waitTimeout = time.Minute

// Eventually polls until happened returns true, and fails the test if it never does. Use it for events in another
// process, which cannot signal the test.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// NeedLinux skips the test on any other system.
func NeedLinux(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can follow processes that leave their group")
	}
}

// PIDs waits until a file has at least count lines, and returns them as process IDs.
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

// Alive returns the IDs in pids whose processes still run. A zombie counts as dead.
func Alive(pids []int) (alive []int) {
	for _, pid := range pids {
		stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		if err == nil && !strings.Contains(string(stat), ") Z ") {
			alive = append(alive, pid)
		}
	}
	return alive
}

// StubbornTree is a script for sh that leaves three processes behind. All ignore TERM and keep the script's output
// open. One is a grandchild, one is an orphan in a Unix session of its own, and one is such an orphan with an empty
// environment. Each appends its ID to the file $PIDS.
const StubbornTree = `stay='trap "" TERM; echo $$ >>"$0"; exec sleep 600'
sh -c 'sh -c "$0" "$1" & wait' "$stay" "$PIDS" &
(setsid sh -c "$stay" "$PIDS" &)
(env -i PATH="$PATH" setsid sh -c "$stay" "$PIDS" &)
until [ "$(cat "$PIDS" 2>/dev/null | wc -l)" -ge 3 ]; do sleep 0.01; done
`
