package process

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// serviceLeaf is the child cgroup that this program moves to under cgroup v2, where a cgroup
	// whose children have limits may hold no process itself.
	serviceLeaf = "scheduler-self"
	// taskPrefix and a supervisor's process ID name a command's cgroup.
	taskPrefix = "scheduler-task-"
)

// FindMemory returns the best way to limit commands that this process has. Call it before
// starting any child process.
func FindMemory(useCgroups bool) Memory {
	fallback := Memory{Kind: Watching}
	m := ownCgroup()
	if !useCgroups || m.Kind == "" {
		return fallback
	}
	if m.Kind == CgroupV2 {
		m.Cgroup = enableChildLimits(m.Cgroup)
	}
	if m.Cgroup == "" {
		return fallback
	}
	// Only a trial shows whether this process may make, limit and remove a cgroup.
	probe := m.commandCgroup()
	if err := os.Mkdir(string(probe), 0o755); err != nil {
		return fallback
	}
	limitErr := probe.limit(1 << 30)
	m.sweep()
	removeErr := os.Remove(string(probe))
	if limitErr != nil || removeErr != nil {
		return fallback
	}
	return m
}

// ContainerMemory returns the Memory for a program that has a container to itself, and relies on its limit.
func ContainerMemory() Memory { return Memory{Kind: Container, Cgroup: ownCgroup().Cgroup} }

// ownCgroup finds the cgroup that counts this process's memory. In a container, that may be mounted as the root.
func ownCgroup() Memory {
	data, _ := os.ReadFile("/proc/self/cgroup") // Without this file, no cgroup is found.
	var found Memory
	for line := range strings.Lines(string(data)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		m := Memory{Kind: CgroupV2}
		mount, knownFile := cgroupRoot, "cgroup.controllers"
		if len(parts) == 3 && slices.Contains(strings.Split(parts[1], ","), "memory") {
			m.Kind = CgroupV1
			mount, knownFile = cgroupRoot+"/memory", "memory.oom_control"
		} else if len(parts) != 3 || parts[1] != "" {
			continue
		}
		for _, m.Cgroup = range []string{mount, filepath.Join(mount, parts[2])} {
			if _, err := os.Stat(filepath.Join(m.Cgroup, knownFile)); err == nil && (found.Kind != CgroupV1 || m.Kind == CgroupV1) {
				found = m
			}
		}
	}
	return found
}

// enableChildLimits prepares this process's v2 cgroup for children with memory limits, and returns
// it, or "" if it cannot. It changes only a cgroup that this process has to itself.
func enableChildLimits(dir string) string {
	own, pid := cgroup(dir), strconv.Itoa(os.Getpid())
	if filepath.Base(dir) == serviceLeaf {
		return filepath.Dir(dir)
	}
	if own.read("cgroup.procs") != pid || !slices.Contains(strings.Fields(own.read("cgroup.controllers")), "memory") {
		return ""
	}
	leaf := cgroup(filepath.Join(dir, serviceLeaf))
	if os.MkdirAll(string(leaf), 0o755) != nil || leaf.enter() != nil || own.write("cgroup.subtree_control", "+memory") != nil {
		return ""
	}
	return dir
}

// commandCgroup returns the cgroup for the commands of the calling supervisor.
func (m Memory) commandCgroup() cgroup {
	return cgroup(filepath.Join(m.Cgroup, fmt.Sprint(taskPrefix, os.Getpid())))
}

// supervisorCgroup returns the cgroup that the supervisors themselves are in.
func (m Memory) supervisorCgroup() cgroup {
	if m.Kind == CgroupV2 {
		return cgroup(filepath.Join(m.Cgroup, serviceLeaf))
	}
	return cgroup(m.Cgroup)
}

// sweep removes the cgroups of supervisors that were killed.
func (m Memory) sweep() {
	entries, _ := os.ReadDir(m.Cgroup) // Cgroups that are left over do no harm.
	for _, entry := range entries {
		if pid, isOurs := strings.CutPrefix(entry.Name(), taskPrefix); isOurs {
			if _, gone := os.Stat("/proc/" + pid); gone != nil {
				_ = os.Remove(filepath.Join(m.Cgroup, entry.Name())) // This fails, as it should, for a cgroup that is in use.
			}
		}
	}
}

// cgroup is the folder of a cgroup, of either version.
type cgroup string

func (c cgroup) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(string(c), name)) // The file may exist only in the other version.
	return strings.TrimSpace(string(data))
}

func (c cgroup) write(name, value string) error {
	file, err := os.OpenFile(filepath.Join(string(c), name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return cmp.Or(err, file.Close())
}

func (c cgroup) enter() error { return c.write("cgroup.procs", strconv.Itoa(os.Getpid())) }

// limit sets the cgroup's memory limit. Where swap is counted, it also prevents the cgroup from swapping.
func (c cgroup) limit(bytes int64) error {
	value := strconv.FormatInt(bytes, 10)
	if c.write("memory.max", value) == nil {
		_ = c.write("memory.swap.max", "0")
		return nil
	}
	err := c.write("memory.limit_in_bytes", value)
	_ = c.write("memory.memsw.limit_in_bytes", value)
	_ = c.write("memory.swappiness", "0")
	return err
}

// kills counts the processes that the kernel has killed for want of memory.
func (c cgroup) kills() int64 {
	if c == "" {
		return 0
	}
	return field(c.read("memory.events")+"\n"+c.read("memory.oom_control"), "oom_kill")
}

// field returns the number that follows a name at the start of a line, or zero.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			n, _ := strconv.ParseInt(words[1], 10, 64) // The kernel writes only valid numbers.
			return n
		}
	}
	return 0
}
