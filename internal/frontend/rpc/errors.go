package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/workers/fleet"
)

// maxTextBytes limits the free text in a request, such as a reason or a description.
const maxTextBytes = 1000

func errorf(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

func invalid(format string, args ...any) error {
	return errorf(connect.CodeInvalidArgument, format, args...)
}

func notFound(format string, args ...any) error { return errorf(connect.CodeNotFound, format, args...) }

// Classify turns an error from a handler into one that can be sent: it has a code, and a message that is valid UTF-8
// and of bounded length. An error of no known kind comes from the store, git or an executor. It may be temporary, so
// it gets the code "unavailable".
func Classify(err error) *connect.Error {
	code, message := connect.CodeUnavailable, err.Error()
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		code, message = coded.Code(), coded.Message()
	}
	for sentinel, sentinelCode := range map[error]connect.Code{
		loop.ErrNotFound:         connect.CodeNotFound,
		loop.ErrExists:           connect.CodeAlreadyExists,
		loop.ErrNotNow:           connect.CodeFailedPrecondition,
		loop.ErrLimit:            connect.CodeResourceExhausted,
		fleet.ErrNoMachine:       connect.CodeNotFound,
		fleet.ErrNotNow:          connect.CodeFailedPrecondition,
		context.DeadlineExceeded: connect.CodeDeadlineExceeded,
		context.Canceled:         connect.CodeCanceled,
	} {
		if errors.Is(err, sentinel) {
			code = sentinelCode
		}
	}
	if _, ok := errors.AsType[repo.NotFoundError](err); ok {
		code = connect.CodeNotFound
	}
	return connect.NewError(code, errors.New(strings.ToValidUTF8(fmt.Sprintf("%.4000s", message), "?")))
}

// checkText accepts one line of UTF-8 without control characters. The error calls the text by the given name.
func checkText(name, text string, maxBytes int) error {
	if len(text) > maxBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return invalid("%s must be one line of text, of at most %d bytes", name, maxBytes)
	}
	return nil
}

// checkID refuses an empty ID, with which a query would select every record.
func checkID(kind, id string) error {
	if id == "" {
		return invalid("the ID of a %s is needed", kind)
	}
	return nil
}

// parseEnum returns the one of some values that equals a field's text, ignoring case. An empty text gives "".
func parseEnum[T ~string](field, text string, values ...T) (T, error) {
	for _, value := range append(values, "") {
		if strings.EqualFold(string(value), text) {
			return value, nil
		}
	}
	return "", invalid("%s must be one of %s, not %q", field, values, text)
}

// suggest returns a "did you mean" clause to append to an error, or "" if no known name is close.
func suggest(wrong string, known []string) string {
	return new(document.Reader).Suggest(wrong, slices.Values(known))
}
