package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// maxSettleTime is how long the processes that a command leaves behind may take to set up their pipes.
const maxSettleTime = 250 * time.Millisecond

// textTools are programs that only pass text on, so it does no harm to let them finish their input.
var textTools = []string{"awk", "cat", "cut", "gawk", "grep", "head", "mawk", "sed", "sort", "tail", "tee", "tr", "ts", "uniq"}

// descendant is a process below the supervisor.
type descendant struct {
	pid  int
	name string
	// isBusy is set unless the process is waiting for something.
	isBusy bool
	// pipes holds the inode numbers of its standard input, output and error. Each is zero unless that is a pipe.
	pipes [3]uint64
	// readsFile is set if its standard input, or the first file that it opened, is something other than a pipe or
	// the null device. Such input may never end.
	readsFile bool
}

func describe(pid int) descendant {
	d, dir := descendant{pid: pid}, "/proc/"+strconv.Itoa(pid)
	stat, _ := os.ReadFile(dir + "/stat") // The process may have just ended.
	if start, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')'); start >= 0 && end > start && end+2 < len(stat) {
		d.name, d.isBusy = string(stat[start+1:end]), strings.IndexByte("RD", stat[end+2]) >= 0
	}
	for fd := range d.pipes {
		var info syscall.Stat_t
		if syscall.Stat(dir+"/fd/"+strconv.Itoa(fd), &info) == nil && info.Mode&syscall.S_IFMT == syscall.S_IFIFO {
			d.pipes[fd] = info.Ino
		}
	}
	for _, fd := range []string{"/fd/0", "/fd/3"} {
		info, err := os.Stat(dir + fd)
		target, _ := os.Readlink(dir + fd) // This fails only if Stat does.
		d.readsFile = d.readsFile || err == nil && info.Mode()&os.ModeNamedPipe == 0 && target != os.DevNull
	}
	return d
}

func descendants() (all []descendant) {
	for _, pid := range withDescendants(childrenByParent(), os.Getpid())[1:] {
		all = append(all, describe(pid))
	}
	return all
}

// terminateAllButFilters sends TERM to the tree, except for the processes that its output passes through on the way
// to the log, and their children. Those end by themselves once their input does. It returns nil if there are none,
// and otherwise a function that sends TERM to them too.
func (t *tree) terminateAllButFilters(hasExited bool) (terminateFilters func()) {
	all := descendants()
	// A filter that a script has started just before its end may not have its input yet.
	for giveUp := time.Now().Add(maxSettleTime); hasExited && time.Now().Before(giveUp); all = descendants() {
		if !slices.ContainsFunc(all, func(d descendant) bool { return d.isBusy && d.pipes[0] == 0 }) {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	filters := findFilters(all, t.leader, hasExited)
	children := childrenByParent()
	spared := withDescendants(children, filters...)
	terminated := slices.DeleteFunc(withDescendants(children, os.Getpid())[1:], func(pid int) bool { return slices.Contains(spared, pid) })
	terminateEach(terminated)
	if len(filters) == 0 {
		return nil
	}
	return func() {
		// To many programs, a second TERM means that they must give up cleaning up.
		terminateEach(slices.DeleteFunc(withDescendants(childrenByParent(), os.Getpid())[1:], func(pid int) bool { return slices.Contains(terminated, pid) }))
	}
}

// terminateEach asks processes to end, and wakes any that are stopped so that they can.
func terminateEach(pids []int) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal) // The process may have just ended.
		}
	}
}

// findFilters returns the processes that filter a command's output.
//
// A command has no standard input, so once it has exited, any process that reads a pipe counts. A command that is
// stopped needs more care, since the last step of "dump | upload" must not take the end of its input for success. Then
// a process counts only if it is a known text tool, or if it gets the leader's output or anybody's error messages.
func findFilters(all []descendant, leader int, hasExited bool) (filters []int) {
	carriesLog := map[uint64]bool{}
	for _, d := range all {
		carriesLog[d.pipes[2]] = true
		if d.pid == leader {
			carriesLog[d.pipes[1]] = true
		}
	}
	for found := true; found; {
		found = false
		for _, d := range all {
			isTextTool := slices.Contains(textTools, d.name)
			// A tool that was given a named pipe as an argument may have read all of it, and closed it.
			// By then sort may be merging its own temporary files, which do end.
			isFed := d.pipes[0] != 0 || hasExited && isTextTool && (!d.readsFile || d.name == "sort")
			if !isFed || d.pid == leader || slices.Contains(filters, d.pid) {
				continue
			}
			if carriesLog[d.pipes[0]] {
				carriesLog[d.pipes[1]] = true
			}
			if hasExited || carriesLog[d.pipes[0]] || isTextTool {
				filters, found = append(filters, d.pid), true
			}
		}
	}
	return filters
}
