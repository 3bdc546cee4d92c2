//go:build !linux

package process

// FindMemory finds no way here.
func FindMemory(bool) Memory { return Memory{} }

// ContainerMemory finds no way here.
func ContainerMemory() Memory { return Memory{} }

type memoryLimit struct{}

func limitMemory(_ *Command, spawn func()) memoryLimit {
	spawn()
	return memoryLimit{}
}

func (memoryLimit) end(*Exit) {}
