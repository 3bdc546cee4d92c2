package process

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// sampleInterval is how often a command's memory is measured, to find its peak.
	sampleInterval = 250 * time.Millisecond
	// enforceInterval replaces it if only the measuring keeps the command to its limit.
	enforceInterval = 50 * time.Millisecond
	// samplingBackoff times the duration of a measurement is the least wait before the next, up to
	// a second. That keeps measuring to a small share of the time on a machine with many processes.
	samplingBackoff = 50
)

// memoryLimit limits and measures one command's memory.
type memoryLimit struct {
	// cgroup, if set, is where the kernel counts the processes that it kills for want of memory.
	cgroup cgroup
	// ownsCgroup is set if the cgroup was made for this command.
	ownsCgroup bool
	// earlierKills is the cgroup's count from before the command.
	earlierKills int64
	// enforced is the limit that watch must enforce, in bytes. It is zero if the kernel does, or there is none.
	enforced int64

	stop     chan struct{}
	sampling sync.WaitGroup
	// peak and killed belong to watch until it has returned.
	peak   int64
	killed bool
}

// limitMemory calls spawn so that the command is limited from its start.
func limitMemory(c *Command, spawn func()) *memoryLimit {
	l := &memoryLimit{stop: make(chan struct{})}
	switch own := c.Memory.commandCgroup(); {
	case c.Memory.Kind == Container:
		l.cgroup = cgroup(c.Memory.Cgroup)
		l.earlierKills = l.cgroup.kills()
		spawn()
	case c.MemoryBytes > 0 && c.Memory.Cgroup != "" && os.MkdirAll(string(own), 0o755) == nil:
		// A child begins in its parent's cgroup, so the supervisor enters the cgroup for the spawn.
		// The limit is set once the supervisor has left again, since it is not meant for it.
		l.cgroup = own
		l.ownsCgroup = true
		l.earlierKills = own.kills()
		enterErr := own.enter()
		spawn()
		if enterErr != nil || c.Memory.supervisorCgroup().enter() != nil || own.limit(c.MemoryBytes) != nil {
			l.enforced = c.MemoryBytes
		}
	default:
		spawn()
		if c.Memory.Kind != "" {
			l.enforced = c.MemoryBytes
		}
	}
	l.sampling.Go(l.watch)
	return l
}

func (l *memoryLimit) watch() {
	pause := sampleInterval
	if l.enforced > 0 {
		pause = enforceInterval
	}
	for wait := enforceInterval; ; {
		select {
		case <-l.stop:
			return
		case <-time.After(wait):
		}
		began := time.Now()
		pids := withDescendants(childrenByParent(), os.Getpid())[1:]
		// The quick sum counts shared pages once for each process, and so can only rule a new peak out.
		if total(pids, "status", "RssAnon:", "RssShmem:") > l.peak {
			l.peak = max(l.peak, total(pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:"))
		}
		if l.enforced > 0 && l.peak > l.enforced {
			l.killed = true
			for _, pid := range pids {
				_ = syscall.Kill(pid, syscall.SIGKILL) // The process may have just ended.
			}
		}
		wait = max(pause, min(time.Second, samplingBackoff*time.Since(began)))
	}
}

// total adds up some fields of a file in each process's /proc folder, in bytes. The callers leave
// out file-backed pages, which the kernel can drop.
func total(pids []int, file string, names ...string) (bytes int64) {
	for _, pid := range pids {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // The process may have just ended.
		for _, name := range names {
			bytes += field(string(data), name) << 10
		}
	}
	return bytes
}

// end fills in the peak, and any evidence that memory ran out. Call it once all of the command's processes are gone.
func (l *memoryLimit) end(exit *Exit) {
	close(l.stop)
	l.sampling.Wait()
	// The kernel's figure for the largest process misses no spike. But a child inherits the
	// supervisor's figure, so a figure that does not exceed the supervisor's says nothing about the
	// command.
	var own syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &own) == nil && exit.PeakMemoryBytes <= int64(own.Maxrss)<<10 { //nolint:unconvert // it has 32 bits on some systems
		exit.PeakMemoryBytes = 0
	}
	exit.PeakMemoryBytes = max(exit.PeakMemoryBytes, l.peak)
	if l.killed {
		exit.OutOfMemory = "its processes had more than its limit, and were killed"
	} else if l.cgroup.kills() > l.earlierKills {
		exit.OutOfMemory = "the kernel killed one of its processes for want of memory"
	}
	if l.ownsCgroup {
		_ = os.Remove(string(l.cgroup)) // If this fails, the next command reuses the cgroup.
	}
}
