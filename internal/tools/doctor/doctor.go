// Package doctor checks a configuration against the world, and says what to mend.
// It runs no task and takes neither a lock nor a lease, so the service may be running.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/app/service"
)

// Status is how a check has ended.
type Status string

// A service works in spite of a Warning.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// Finding is the result of one check.
type Finding struct {
	Status Status `json:"status"`
	// Check is a kind of thing, and Subject says which, if there can be several.
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"`
	Found   string `json:"found"`
	// Advice is set unless all is well.
	Advice string `json:"advice,omitempty"`
}

func ok(found string) Finding { return Finding{Status: OK, Found: found} }

func warning(found, advice string) Finding {
	return Finding{Status: Warning, Found: found, Advice: advice}
}

func failed(err error, advice string) Finding {
	return Finding{Status: Failed, Found: err.Error(), Advice: advice}
}

type check struct {
	name, subject string
	run           func(context.Context) Finding
}

// Examine runs all checks at once, each for at most so long, and returns their findings in a fixed order.
func Examine(ctx context.Context, o service.Options, timeout time.Duration) []Finding {
	checks := slices.Concat(repositoryChecks(o), storeChecks(o), accessChecks(o), workerChecks(o), executorChecks(o), []check{{"traces", "", checkTraces}})
	findings := make([]Finding, len(checks))
	var running sync.WaitGroup
	for i, c := range checks {
		running.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			f := c.run(ctx)
			if f.Check, f.Subject = c.name, c.subject; f.Status == Failed && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				f.Found = fmt.Sprintf("no good answer in %v: %s", timeout, f.Found)
			}
			// A server's answer may be a whole page.
			f.Found, _, _ = strings.Cut(fmt.Sprintf("%.2000s", f.Found), "<!")
			findings[i] = f
		})
	}
	running.Wait()
	return findings
}
