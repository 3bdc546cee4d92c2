package github

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// GitHub asks for a pause of a second between two writes, and accepts 500 writes in an hour. We allow a burst of
// 100 of those, and spread the rest evenly.
const (
	writePause    = time.Second
	writesPerHour = 500
	writeBurst    = 100
)

// Limits keeps the calls that are made with one token, or by one App, within what GitHub allows.
type Limits struct {
	pause, hourly *rate.Limiter

	mutex        sync.Mutex
	blockedUntil time.Time
}

// NewLimits returns limits of which nothing has been used.
func NewLimits() *Limits {
	return &Limits{
		pause:  rate.NewLimiter(rate.Every(writePause), 1),
		hourly: rate.NewLimiter(rate.Every(time.Hour/(writesPerHour-writeBurst)), writeBurst),
	}
}

// check fails while GitHub wants no calls. It may ban a client that goes on calling.
func (l *Limits) check() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Now().Before(l.blockedUntil) {
		err := fmt.Errorf("GitHub's rate limit allows no call before %s", l.blockedUntil.UTC().Format(time.RFC3339))
		return &githost.Error{Kind: githost.RateLimited, RetryAt: l.blockedUntil, Err: err}
	}
	return nil
}

func (l *Limits) blockUntil(until time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if until.After(l.blockedUntil) {
		l.blockedUntil = until
	}
}

func (l *Limits) awaitWrite(ctx context.Context) error {
	if err := l.check(); err != nil {
		return err
	}
	for _, limiter := range []*rate.Limiter{l.hourly, l.pause} {
		if err := limiter.Wait(ctx); err != nil {
			return &githost.Error{Kind: githost.Temporary, Err: err}
		}
	}
	return nil
}

// resetTime returns when calls are allowed again if an answer says that none is left, and otherwise the zero time.
func resetTime(header http.Header) time.Time {
	reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	if err != nil || header.Get("X-Ratelimit-Remaining") != "0" {
		return time.Time{}
	}
	return time.Now().Add(min(time.Until(time.Unix(reset, 0))+time.Second, githost.MaxLimitWait))
}
