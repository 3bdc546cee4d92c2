package loop

import (
	"context"
	"sync"
	"time"
)

const (
	// answerLife bounds the age of an answer, since not all that it tells of raises the version.
	answerLife = 2 * time.Second
	maxAnswers = 32
)

// shared lets the callers of a costly question share its answers. None gets one from before a change that came before its call.
type shared[K comparable, T any] struct {
	mutex   sync.Mutex
	answers map[K]answer[T]
}

type answer[T any] struct {
	value   T
	version int64
	made    time.Time
}

func (c *shared[K, T]) get(ctx context.Context, d *Requests, key K, do func(*session) T) (T, error) {
	version, called := d.Version(), time.Now()
	// Those who wait here are mostly served by the one before them.
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if a, known := c.answers[key]; known && a.version >= version && called.Sub(a.made) < answerLife {
		return a.value, nil
	}
	a, err := ask(ctx, d, func(s *session) answer[T] { return answer[T]{do(s), d.Version(), time.Now()} })
	if err == nil {
		if c.answers == nil || len(c.answers) >= maxAnswers {
			c.answers = map[K]answer[T]{}
		}
		c.answers[key] = a
	}
	return a.value, err
}
