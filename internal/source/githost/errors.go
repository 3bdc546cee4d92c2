package githost

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

// ErrBadSignature means that a webhook's request was not made with the secret.
var ErrBadSignature = errors.New("the webhook's signature is missing or wrong")

const (
	// DefaultLimitWait is the wait after a rate limit that names no time.
	DefaultLimitWait = time.Minute
	// MaxLimitWait is the longest wait that a host can ask for.
	MaxLimitWait = time.Hour
)

// ErrorKind says what a caller can do about an error.
type ErrorKind int

// The kinds of error.
const (
	// Temporary means that the host is away or has failed, so that the same call may succeed later.
	Temporary ErrorKind = iota
	// RateLimited means that no call should be made before Error.RetryAt.
	RateLimited
	// Unauthenticated means that the host does not accept the credentials, which may have expired.
	Unauthenticated
	// Denied means that the credentials lack a right.
	Denied
	// NotFound means that the thing does not exist, or that the credentials cannot see it.
	NotFound
	// Invalid means that the host refuses the request itself, and would refuse it again.
	Invalid
)

// Error is a call to a host that has failed.
type Error struct {
	Kind ErrorKind
	// RetryAt is when the host wants the next call at the earliest. It is always set for RateLimited.
	RetryAt time.Time
	// Err says what was tried, and has the host's own words.
	Err error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether err is or wraps an Error of that kind.
func Is(err error, kind ErrorKind) bool {
	failed, found := errors.AsType[*Error](err)
	return found && failed.Kind == kind
}

// RetryAt returns the time before which the host wants no call, or the zero time.
func RetryAt(err error) time.Time {
	if failed, found := errors.AsType[*Error](err); found {
		return failed.RetryAt
	}
	return time.Time{}
}

// Classify makes an Error of a failed HTTP call, by the response's status and its Retry-After header. The response is
// nil if none came.
func Classify(response *http.Response, err error) *Error {
	failed := &Error{Kind: Temporary, Err: err}
	if errors.Is(err, errRedirect) {
		failed.Kind = Invalid
	}
	if response == nil {
		return failed
	}
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil && seconds > 0 {
		failed.RetryAt = time.Now().Add(min(time.Duration(seconds)*time.Second, MaxLimitWait))
	}
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests:
		failed.Kind = RateLimited
		if failed.RetryAt.IsZero() {
			failed.RetryAt = time.Now().Add(DefaultLimitWait)
		}
	case code == http.StatusUnauthorized:
		failed.Kind = Unauthenticated
	case code == http.StatusForbidden:
		failed.Kind = Denied
	case code == http.StatusNotFound, code == http.StatusGone:
		failed.Kind = NotFound
	case code >= 300 && code < 500 && code != http.StatusRequestTimeout:
		failed.Kind = Invalid
	}
	return failed
}
