package process

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

// A tree is looked at more often if only that keeps it to its limit, and never for more than a fiftieth of the time.
const watchPause, samplePause, lookShare = 50 * time.Millisecond, 250 * time.Millisecond, 50

// memoryLimit follows one command's memory.
type memoryLimit struct {
	// cgroup, if set, counts its kills, of which some came before. It is the command's own if made is set.
	cgroup       cgroup
	made         bool
	earlierKills int64
	// watched is the limit, if nothing else enforces it.
	watched int64

	stop    chan struct{}
	looking sync.WaitGroup
	peak    int64
	killed  bool
}

// limitMemory calls spawn so that the command is limited from its start.
func limitMemory(c *Command, spawn func()) *memoryLimit {
	l := &memoryLimit{stop: make(chan struct{})}
	switch own := c.Memory.child(); {
	case c.Memory.Kind == Container:
		l.cgroup = cgroup(c.Memory.Cgroup)
		l.earlierKills = l.cgroup.kills()
		spawn()
	case c.MemoryBytes > 0 && c.Memory.Cgroup != "" && os.MkdirAll(string(own), 0o755) == nil:
		// A child begins in its parent's cgroup, so this process goes there for the moment. The limit is not for it, and comes after.
		l.cgroup, l.made, l.earlierKills = own, true, own.kills()
		entered := own.enter()
		spawn()
		if entered != nil || c.Memory.home().enter() != nil || own.limit(c.MemoryBytes) != nil {
			l.watched = c.MemoryBytes
		}
	default:
		if spawn(); c.Memory.Kind != "" {
			l.watched = c.MemoryBytes
		}
	}
	l.looking.Go(l.watch)
	return l
}

func (l *memoryLimit) watch() {
	pause := samplePause
	if l.watched > 0 {
		pause = watchPause
	}
	for wait := watchPause; ; {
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
		if l.watched > 0 && l.peak > l.watched {
			l.killed = true
			for _, pid := range pids {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
			}
		}
		wait = max(pause, min(time.Second, lookShare*time.Since(began)))
	}
}

// total adds up some fields of each process, in bytes. Files that the kernel can drop again do not count.
func total(pids []int, file string, names ...string) (bytes int64) {
	for _, pid := range pids {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // it may have just ended
		for _, name := range names {
			bytes += field(string(data), name) << 10
		}
	}
	return bytes
}

// end comes once all of the command's processes are gone.
func (l *memoryLimit) end(exit *Exit) {
	close(l.stop)
	l.looking.Wait()
	// The kernel's figure for the largest process misses no spike, but starts from this process's own.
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
	if l.made {
		_ = os.Remove(string(l.cgroup)) // else the next command has it
	}
}
