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
	// ownLeaf is where this program moves under cgroup v2, in which a cgroup with limited children may hold no process.
	ownLeaf = "scheduler-self"
	// taskPrefix and a supervisor's process ID name a command's cgroup.
	taskPrefix = "scheduler-task-"
)

// FindMemory returns the best way to limit commands that this process has. It comes before any child is started.
func FindMemory(useCgroups bool) Memory {
	if m := ownCgroup(); useCgroups && m.Kind != "" {
		if m.Kind == CgroupV2 {
			m.Cgroup = makeRoom(m.Cgroup)
		}
		if probe := m.child(); m.Cgroup != "" && os.Mkdir(string(probe), 0o755) == nil {
			usable := probe.limit(1<<30) == nil
			if m.sweep(); os.Remove(string(probe)) == nil && usable {
				return m
			}
		}
	}
	return Memory{Kind: Watching}
}

// ContainerMemory is for a program that has a container to itself.
func ContainerMemory() Memory { return Memory{Kind: Container, Cgroup: ownCgroup().Cgroup} }

// ownCgroup finds the cgroup that counts this process's memory. In a container, that may be mounted as the root.
func ownCgroup() Memory {
	data, _ := os.ReadFile("/proc/self/cgroup") // without it there is none
	var found Memory
	for line := range strings.Lines(string(data)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		m, mount, mark := Memory{Kind: CgroupV2}, cgroupRoot, "cgroup.controllers"
		if len(parts) == 3 && slices.Contains(strings.Split(parts[1], ","), "memory") {
			m.Kind, mount, mark = CgroupV1, cgroupRoot+"/memory", "memory.oom_control"
		} else if len(parts) != 3 || parts[1] != "" {
			continue
		}
		for _, m.Cgroup = range []string{mount, filepath.Join(mount, parts[2])} {
			if _, err := os.Stat(filepath.Join(m.Cgroup, mark)); err == nil && (found.Kind != CgroupV1 || m.Kind == CgroupV1) {
				found = m
			}
		}
	}
	return found
}

// makeRoom returns a v2 cgroup whose children can be limited, or "". It touches only one that this process has to itself.
func makeRoom(dir string) string {
	own, pid := cgroup(dir), strconv.Itoa(os.Getpid())
	if filepath.Base(dir) == ownLeaf {
		return filepath.Dir(dir)
	} else if own.read("cgroup.procs") != pid || !slices.Contains(strings.Fields(own.read("cgroup.controllers")), "memory") {
		return ""
	}
	leaf := cgroup(filepath.Join(dir, ownLeaf))
	if os.MkdirAll(string(leaf), 0o755) != nil || leaf.enter() != nil || own.write("cgroup.subtree_control", "+memory") != nil {
		return ""
	}
	return dir
}

func (m Memory) child() cgroup {
	return cgroup(filepath.Join(m.Cgroup, fmt.Sprint(taskPrefix, os.Getpid())))
}

// home is where a supervisor lives.
func (m Memory) home() cgroup {
	if m.Kind == CgroupV2 {
		return cgroup(filepath.Join(m.Cgroup, ownLeaf))
	}
	return cgroup(m.Cgroup)
}

// sweep removes the cgroups of supervisors that were killed.
func (m Memory) sweep() {
	entries, _ := os.ReadDir(m.Cgroup) // they do no harm
	for _, entry := range entries {
		if pid, isOurs := strings.CutPrefix(entry.Name(), taskPrefix); isOurs {
			if _, gone := os.Stat("/proc/" + pid); gone != nil {
				_ = os.Remove(filepath.Join(m.Cgroup, entry.Name())) // one that is in use stays
			}
		}
	}
}

// cgroup is the folder of one, of either version.
type cgroup string

func (c cgroup) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(string(c), name)) // it is of the other version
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

// limit also keeps it from swapping, where swap is counted.
func (c cgroup) limit(bytes int64) error {
	value := strconv.FormatInt(bytes, 10)
	if c.write("memory.max", value) == nil {
		_ = c.write("memory.swap.max", "0")
		return nil
	}
	err := c.write("memory.limit_in_bytes", value)
	_, _ = c.write("memory.memsw.limit_in_bytes", value), c.write("memory.swappiness", "0")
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
			n, _ := strconv.ParseInt(words[1], 10, 64) // the kernel wrote it
			return n
		}
	}
	return 0
}
