// Package watchdog notices that a part of the service has stopped answering, as a folder on a hung mount does.
//
// Each part has a probe, which runs again and again in a goroutine of its own, because a call that hangs in the kernel
// cannot be canceled. The watchdog counts the ticks since each probe last succeeded. It counts ticks and does not read
// a clock, so the time in which the whole process was frozen is held against no part.
package watchdog

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
)

// Tick is the length of a tick in a service.
const Tick = time.Second

// These are numbers of ticks.
const (
	// probeTicks is the rest between two probes of a part.
	probeTicks = 2
	// slowTicks is the silence from which a part is slow. That is no reason to give up the lease, but one not to take it.
	slowTicks = 6
	// recoveryTicks is how long a stuck part must answer without being slow, before it counts as working. It is longer
	// than a lease lasts, so a leader whose mount answers only now and then is replaced.
	recoveryTicks = 15
	// holdBackTicks is how much longer a standby waits after that. When a mount comes back for everybody, the leader
	// thus renews its lease before a standby takes it.
	holdBackTicks = 10
	// hopelessTicks is how long a part may be stuck before the process asks to be restarted.
	hopelessTicks = 120
)

// Part is something without which the service cannot work.
type Part struct {
	// Name is for metrics, and Description for people. Neither holds a path, since anybody may ask for the probes.
	Name, Description string
	// Limit is the number of ticks without an answer from which the part is stuck.
	Limit int
	// Probe reports whether the part answers. It may block for ever.
	Probe func() bool
}

// watched is a part and its state. The Watchdog's mutex guards the counts.
type watched struct {
	Part
	// answered is set by the probe's goroutine, and cleared at each tick.
	answered atomic.Bool
	// silent counts the ticks since the last answer, and steady those since the part was last slow.
	silent, steady int
	// withinLimit counts the ticks since the part was last silent for as long as its limit.
	withinLimit int
	// stuckFor counts the ticks for which the part has been stuck. It is 0 for a part that works.
	stuckFor int
	// holdBack counts down the ticks after a recovery.
	holdBack int
}

// Watchdog watches the parts of one service. It is safe for concurrent use, and finds no fault before Start.
type Watchdog struct {
	log      *slog.Logger
	onChange func(stuck bool)
	lifetime context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mutex sync.Mutex
	parts []*watched
}

// New returns a watchdog that calls onChange when the first part gets stuck, and when the last has recovered. The call
// is made before any method reports the change. It must neither block nor use the watchdog.
func New(onChange func(stuck bool), log *slog.Logger) *Watchdog {
	w := &Watchdog{log: log, onChange: onChange}
	w.lifetime, w.cancel = context.WithCancel(context.Background())
	return w
}

// Start watches the parts until Close. Only the first call has an effect.
func (w *Watchdog) Start(tick time.Duration, parts ...Part) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.parts != nil {
		return
	}
	for _, part := range parts {
		p := &watched{Part: part}
		w.parts = append(w.parts, p)
		w.running.Go(func() {
			for ok := true; ok; ok = retry.Sleep(w.lifetime, probeTicks*tick) {
				if p.Probe() {
					p.answered.Store(true)
				}
			}
		})
	}
	w.running.Go(func() {
		for retry.Sleep(w.lifetime, tick) {
			stuck, recovered := w.count()
			// The log may be on the disk that hangs, so the counting must not wait for it.
			for _, p := range stuck {
				go w.log.Error("this instance is stuck, and neither keeps nor takes a lease until it recovers", "part", p.Name, "silent_for", time.Duration(p.Limit)*tick)
			}
			for _, p := range recovered {
				go w.log.Info("a part that was stuck answers again", "part", p.Name)
			}
		}
	})
}

// Close stops watching. It leaves behind a probe that does not return within a second.
func (w *Watchdog) Close() {
	w.cancel()
	ended := make(chan struct{})
	go func() {
		w.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(time.Second):
	}
}

// count handles one tick, and returns the parts whose state it has changed.
func (w *Watchdog) count() (stuck, recovered []Part) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	anyWas, anyIs := false, false
	for _, p := range w.parts {
		was := p.isStuck()
		p.count()
		is := p.isStuck()
		switch {
		case is && !was:
			stuck = append(stuck, p.Part)
		case was && !is:
			recovered = append(recovered, p.Part)
		}
		anyWas, anyIs = anyWas || was, anyIs || is
	}
	if anyIs != anyWas {
		w.onChange(anyIs)
	}
	return stuck, recovered
}

func (p *watched) count() {
	p.silent++
	if p.answered.Swap(false) {
		p.silent = 0
	}
	p.steady++
	if p.silent >= slowTicks {
		p.steady = 0
	}
	p.withinLimit++
	if p.silent >= p.Limit {
		p.withinLimit = 0
	}
	p.holdBack = max(0, p.holdBack-1)
	// Instances probe at different moments, so a hang that nearly made this one stuck may have made the leader so. The
	// leader then gets the same time to recover.
	if p.silent >= max(slowTicks, p.Limit-slowTicks) {
		p.holdBack = recoveryTicks + holdBackTicks
	}
	switch {
	// A part that is always slow would never have got stuck by that alone, so it recovers too, but later.
	case p.isStuck() && (p.steady >= recoveryTicks || p.withinLimit >= max(2*p.Limit, recoveryTicks)):
		p.stuckFor, p.holdBack = 0, holdBackTicks
	case p.isStuck() || p.silent >= p.Limit:
		p.stuckFor++
	}
}

func (p *watched) isStuck() bool { return p.stuckFor > 0 }

// find returns an error about the first part that has a fault. The format takes the part's description.
func (w *Watchdog) find(format string, hasFault func(*watched) bool) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, p := range w.parts {
		if hasFault(p) {
			return fmt.Errorf(format, p.Description)
		}
	}
	return nil
}

// CheckWorking returns an error if a part is stuck.
func (w *Watchdog) CheckWorking() error {
	return w.find("this instance is stuck, because %s does not answer", (*watched).isStuck)
}

// CheckFitToTakeOver returns an error if a part is stuck, is slow, or has only just recovered.
func (w *Watchdog) CheckFitToTakeOver() error {
	return w.find("this instance cannot take over, because %s does not answer, or did not a moment ago", func(p *watched) bool {
		return p.isStuck() || p.silent >= slowTicks || p.holdBack > 0
	})
}

// CheckAlive returns an error if a part has been stuck for so long that the process should be restarted, and shows no
// sign of recovering.
func (w *Watchdog) CheckAlive() error {
	return w.find("%s has not answered for minutes; restart this instance", func(p *watched) bool {
		return p.stuckFor > hopelessTicks && p.steady == 0
	})
}

// IsStuck reports whether the part of that name is stuck.
func (w *Watchdog) IsStuck(name string) bool {
	return w.find("%s", func(p *watched) bool { return p.Name == name && p.isStuck() }) != nil
}
