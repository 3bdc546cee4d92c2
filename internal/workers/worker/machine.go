package worker

import (
	"cmp"
	"os"
	"runtime"
	"strconv"

	"github.com/pbnjay/memory"

	"github.com/scheduler/scheduler/types"
)

// ThisMachine describes the machine that the process runs on. With slots above
// zero, the machine runs that many tasks at once; otherwise they share its cores.
func ThisMachine(slots int, extra types.Dimensions) types.Machine {
	host, _ := os.Hostname() // The name is only a label.
	host = cmp.Or(host, "localhost")
	// Unlike NumCPU, this heeds a container's CPU limit.
	cores := runtime.GOMAXPROCS(0)
	system := cmp.Or(map[string]string{"linux": "Linux", "darwin": "Mac", "windows": "Windows"}[runtime.GOOS], runtime.GOOS)
	cpu := cmp.Or(map[string]string{"amd64": "x86-64", "386": "x86"}[runtime.GOARCH], runtime.GOARCH)
	m := types.Machine{ID: types.MachineID(host), Capacity: types.Room{Slots: int64(slots)}}
	for _, d := range []string{"id:" + host, "os:" + system, "cpu:" + cpu, "cores:" + strconv.Itoa(cores)} {
		m.Dimensions = append(m.Dimensions, types.Dimension(d))
	}
	m.Dimensions = append(m.Dimensions, extra...)
	m.Capacity.MemoryBytes = int64(memory.TotalMemory())
	if slots == 0 {
		m.Capacity.MilliCPU = int64(cores) * 1000
	}
	return m
}
