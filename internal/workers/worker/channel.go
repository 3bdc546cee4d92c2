package worker

import (
	"context"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/workers/lifecycle"
)

// Channel is what passes between a task and the service while it runs: its
// phases and the values that it publishes, and the commands that it is sent.
type Channel struct {
	// changed is called, without the lock, when the phases or the values have.
	changed func()

	mutex            sync.Mutex
	created, started time.Time
	values           lifecycle.Values
	commands         []string
	// read counts the commands that the task has taken, and arrived is closed when there are more.
	read    int
	arrived chan struct{}
}

// Progress is what a channel has to tell. A time is zero until its phase has begun. A remote worker stores it.
type Progress struct {
	Created time.Time        `json:"created,omitzero"`
	Started time.Time        `json:"started,omitzero"`
	Values  lifecycle.Values `json:"values,omitempty"`
}

// NewChannel returns a channel for one run.
func NewChannel(changed func()) *Channel {
	return &Channel{changed: changed, arrived: make(chan struct{})}
}

// Progress returns how things stand.
func (c *Channel) Progress() Progress {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return Progress{c.created, c.started, c.values}
}

// Deliver adds the commands that it does not have yet, of those that follow the first so many. It returns how many it has.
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
