// Package requesterror defines the kinds of error with which the loop refuses a request. The API turns each
// kind into a status code.
package requesterror

import (
	"errors"
	"fmt"
)

// The kinds of error. Test for them with errors.Is.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	// ErrNotNow means that the request is well formed, but the present state rules it out.
	ErrNotNow = errors.New("not possible")
	ErrLimit  = errors.New("over a limit")
	// ErrUnavailable is temporary. A change that fails with it may have been stored all the same.
	ErrUnavailable = errors.New("unavailable")
)

// Errorf returns an error of one kind. The kind is left out of its text, which is shown to people as it is.
func Errorf(kind error, format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), kind}
}

type kindError struct {
	error
	kind error
}

func (e kindError) Is(target error) bool { return target == e.kind }
