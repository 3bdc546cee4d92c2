package watchdog

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// ProbeFile is the file that is written in each watched folder. Nobody reads it, so instances may share it.
const ProbeFile = "scheduler.probe"

const (
	// folderLimit is the number of ticks for which a folder may be silent.
	folderLimit = 30
	// loopLimit is the same for the loop. It is far above the loop's longest wait, which is a minute for the store, and
	// above the time that it takes to load a large repository. A standby would be no faster at either.
	loopLimit = 300
)

// DataFolder returns the part for an instance's own folder.
func DataFolder(path string) Part { return folder("data_folder", "the data folder", path) }

// SharedFolder returns the part for the folder that the instances have in common.
func SharedFolder(path string) Part { return folder("shared_folder", "the shared folder", path) }

// folder probes with a write, because a cache can answer a read. A network file system sends the write to its server
// when the file is closed. The file is not synced, since that can take very long on a disk that is merely busy.
func folder(name, description, path string) Part {
	return Part{Name: name, Description: description, Limit: folderLimit, Probe: func() bool {
		file, err := os.OpenFile(filepath.Join(path, ProbeFile), os.O_WRONLY|os.O_CREATE, 0o600)
		if err == nil {
			_, err = file.WriteString("The scheduler writes this file to see whether the folder answers.\n")
			err = errors.Join(err, file.Close())
		}
		return isAnswer(err)
	}}
}

// isAnswer is false for the errors of a broken disk, and of a mount that has lost its server. Any other error shows
// that the folder answers. In particular, a full disk needs a leader, whose sweep makes room.
func isAnswer(err error) bool {
	silences := []error{syscall.EIO, syscall.ESTALE, syscall.ENOTCONN, syscall.ETIMEDOUT, syscall.EHOSTDOWN}
	return !slices.ContainsFunc(silences, func(silence error) bool { return errors.Is(err, silence) })
}

// Loop returns the part for the scheduling loop. The result of progress is 0 until the first loop starts, and then
// grows for as long as it is not stuck.
func Loop(progress func() int64) Part {
	var seen int64
	return Part{Name: "loop", Description: "the scheduling loop", Limit: loopLimit, Probe: func() bool {
		before := seen
		seen = progress()
		return seen == 0 || seen != before
	}}
}
