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

// longestText bounds a reason or a description.
const longestText = 1000

func errorf(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

func invalid(format string, args ...any) error {
	return errorf(connect.CodeInvalidArgument, format, args...)
}

func notFound(format string, args ...any) error { return errorf(connect.CodeNotFound, format, args...) }

// Classify gives any error of the API its code. One that has none is from the store, git or an executor, and may pass.
func Classify(err error) *connect.Error {
	code, text := connect.CodeUnavailable, err.Error()
	if known, has := errors.AsType[*connect.Error](err); has {
		code, text = known.Code(), known.Message()
	}
	for kind, itsCode := range map[error]connect.Code{
		loop.ErrNotFound: connect.CodeNotFound, loop.ErrExists: connect.CodeAlreadyExists, loop.ErrNotNow: connect.CodeFailedPrecondition,
		fleet.ErrNoMachine: connect.CodeNotFound, fleet.ErrNotNow: connect.CodeFailedPrecondition,
		loop.ErrLimit: connect.CodeResourceExhausted, context.DeadlineExceeded: connect.CodeDeadlineExceeded, context.Canceled: connect.CodeCanceled,
	} {
		if errors.Is(err, kind) {
			code = itsCode
		}
	}
	if _, is := errors.AsType[repo.NotFoundError](err); is {
		code = connect.CodeNotFound
	}
	return connect.NewError(code, errors.New(strings.ToValidUTF8(fmt.Sprintf("%.4000s", text), "?")))
}

func checkText(what, text string, longest int) error {
	if len(text) > longest || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return invalid("%s must be one line of text, of at most %d bytes", what, longest)
	}
	return nil
}

// oneOf returns the value that a filter names, in any case, or "" for none.
func oneOf[T ~string](what, text string, values ...T) (T, error) {
	for _, value := range append(values, "") {
		if strings.EqualFold(string(value), text) {
			return value, nil
		}
	}
	return "", invalid("%s must be one of %s, not %q", what, values, text)
}

func suggest(wrong string, known []string) string {
	return new(document.Reader).Suggest(wrong, slices.Values(known))
}
