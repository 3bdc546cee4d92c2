package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
)

const (
	// maxRetryAfter is the longest wait that a receiver can ask for.
	maxRetryAfter    = time.Hour
	maxResponseBytes = 256 << 10
)

// responseError is an HTTP response whose status is not 2xx.
type responseError struct {
	code int
	body string
	// blamesRequest is set if the status says that the request itself is wrong, so that a retry is unlikely to help.
	blamesRequest bool
	// retryAfter is how long the receiver has asked us to wait.
	retryAfter time.Duration
}

func (e responseError) Error() string {
	return fmt.Sprintf("the answer was %d %s: %.200q", e.code, http.StatusText(e.code), e.body)
}

// newClient returns a client that follows no redirect, because that could take a signed body to somebody
// else. transport is nil for the default.
func newClient(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport: transport, Timeout: callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// send makes a request whose body, if it has one, is JSON. Its errors leave out the URL, which may hold a secret.
func send(ctx context.Context, client *http.Client, method, to string, header http.Header, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, to, bytes.NewReader(body))
	if err != nil {
		return retry.Permanent(errors.New("the URL is wrong"))
	}
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "scheduler")
	received, err := client.Do(request)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	defer received.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(received.Body, maxResponseBytes)) // The status code tells whether the request had its effect.
	code := received.StatusCode
	if code/100 == 2 {
		return nil
	}
	answer := responseError{code: code, body: string(text), blamesRequest: code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests}
	if seconds, err := strconv.ParseInt(received.Header.Get("Retry-After"), 10, 32); err == nil {
		answer.retryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	return answer
}

func marshal[T any](value T) string {
	data, _ := json.Marshal(value) // The values hold only strings and current times, which cannot fail.
	return string(data)
}
