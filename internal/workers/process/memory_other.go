//go:build !linux

package process

// FindMemory returns the zero Memory, since memory cannot be limited on this system.
func FindMemory(bool) Memory { return Memory{} }

// ContainerMemory returns the zero Memory, since memory cannot be limited on this system.
func ContainerMemory() Memory { return Memory{} }

type memoryLimit struct{}

func limitMemory(_ *Command, spawn func()) memoryLimit {
	spawn()
	return memoryLimit{}
}

func (memoryLimit) end(*Exit) {}
