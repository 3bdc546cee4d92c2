package worker

import (
	"context"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/workers/lifecycle"
)

// Channel carries messages between a running task and the service: the task's phases and published
// values in one direction, and commands for the task in the other.
type Channel struct {
	// changed is called, without the lock, when the phases or the values have changed.
	changed func()

	mutex sync.Mutex
	// created and started are when those phases began, or zero.
	created, started time.Time
	values           lifecycle.Values
	commands         []string
	// read counts the commands that the task has taken.
	read int
	// arrived is closed, and replaced, when more commands arrive.
	arrived chan struct{}
}

// Progress is a task's phases and values so far. A time is zero until its phase has begun.
// The JSON names are part of a remote worker's stored format.
type Progress struct {
	Created time.Time        `json:"created,omitzero"`
	Started time.Time        `json:"started,omitzero"`
	Values  lifecycle.Values `json:"values,omitempty"`
}

// NewChannel returns a channel for one run. It calls changed whenever Progress may have changed.
func NewChannel(changed func()) *Channel {
	return &Channel{changed: changed, arrived: make(chan struct{})}
}

// Progress returns the task's phases and values so far.
func (c *Channel) Progress() Progress {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return Progress{c.created, c.started, c.values}
}

// Deliver offers the task's commands from index first on, and returns how many the channel has in all.
// It skips the commands that it already has, so a repeat is harmless. It takes none if that would
// leave a gap.
func (c *Channel) Deliver(first int, commands ...string) int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if known := len(c.commands) - first; known >= 0 && known < len(commands) {
		c.commands = append(c.commands, commands[known:]...)
		close(c.arrived)
		c.arrived = make(chan struct{})
	}
	return len(c.commands)
}

// enter notes the start of the phase Created or Started. The channel may be nil.
func (c *Channel) enter(phase lifecycle.Phase) {
	if c == nil {
		return
	}
	defer c.changed()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if phase == lifecycle.Created {
		c.created = time.Now()
	} else {
		c.started = time.Now()
	}
}

func (c *Channel) publish(key, value string) (err error) {
	defer c.changed()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.values, err = c.values.With(lifecycle.Value{Key: key, Value: value, Version: c.values.Version() + 1})
	return err
}

// next takes the next command, and waits for one for as long as ctx lasts.
func (c *Channel) next(ctx context.Context) (string, bool) {
	for {
		c.mutex.Lock()
		if c.read < len(c.commands) {
			defer c.mutex.Unlock()
			c.read++
			return c.commands[c.read-1], true
		}
		arrived := c.arrived
		c.mutex.Unlock()
		select {
		case <-arrived:
		case <-ctx.Done():
			return "", false
		}
	}
}
