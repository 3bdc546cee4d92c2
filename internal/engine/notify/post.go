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

// maxRetryAfter is the longest wait that a receiver can ask for.
const maxRetryAfter = time.Hour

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

// post sends JSON. Its errors leave out the URL, which may hold a secret.
func (o *Outbox) post(ctx context.Context, to string, header http.Header, body []byte) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(body))
	if err != nil {
		return nil, retry.Permanent(errors.New("the URL is wrong"))
	}
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "scheduler")
	response, err := o.client.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // The body is only quoted in an error, so a failure to read it does not matter.
	code := response.StatusCode
	if code/100 == 2 {
		return response.Header, nil
	}
	answer := responseError{code: code, body: string(text), blamesRequest: code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests}
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		answer.retryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	return response.Header, answer
}

func marshal[T any](value T) string {
	data, _ := json.Marshal(value) // The values hold only strings and current times, which cannot fail.
	return string(data)
}
