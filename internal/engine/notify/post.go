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

// longestWait bounds what the other side may ask for.
const longestWait = time.Hour

// answerError is an answer that is no success.
type answerError struct {
	code int
	body string
	// refuses is set if it blames the request, and wait if it asks for one.
	refuses bool
	wait    time.Duration
}

func (e answerError) Error() string {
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
	text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // it is only for a message
	code := response.StatusCode
	if code/100 == 2 {
		return response.Header, nil
	}
	answer := answerError{code: code, body: string(text), refuses: code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests}
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		answer.wait = min(time.Duration(seconds)*time.Second, longestWait)
	}
	return response.Header, answer
}

func marshal[T any](value T) string {
	data, _ := json.Marshal(value) // strings and times of our era cannot fail
	return string(data)
}
