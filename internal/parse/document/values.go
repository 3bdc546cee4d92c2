package document

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Entries reads a map with keys of the user's choice, in the order written. In YAML it leaves out the
// keys that start with "x-", which are there to hold anchors.
func (r *Reader) Entries(n *Node, what string) []Entry {
	if !r.expect(n, Map, what, "a map of keys and values") {
		return nil
	}
	if r.format == JSON {
		return n.Entries
	}
	return slices.DeleteFunc(slices.Clone(n.Entries), func(e Entry) bool { return strings.HasPrefix(e.Key, "x-") })
}

// Items reads a list.
func (r *Reader) Items(n *Node, what string) []*Node {
	r.expect(n, List, what, "a list, such as [a, b]")
	return n.Items
}

// Text reads any scalar as it was written.
func (r *Reader) Text(n *Node, what string) string {
	switch {
	case n.Kind == Map && r.format == YAML:
		r.Errorf(n.Line, "%s must be text; put it in quotes if it holds a colon or braces", what)
	case n.Kind != Scalar:
		r.Errorf(n.Line, "%s must be text", what)
	case strings.ContainsRune(n.Text, 0):
		r.Errorf(n.Line, "%s holds a NUL character", what)
	}
	return n.Text
}

// Texts reads a list of scalars.
func (r *Reader) Texts(n *Node, what string) []string {
	var texts []string
	eachOf := "each of " + what
	for _, item := range r.Items(n, what) {
		texts = append(texts, r.Text(item, eachOf))
	}
	return texts
}

// Bool reads true or false.
func (r *Reader) Bool(n *Node, what string) bool {
	switch strings.ToLower(n.Text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		r.Errorf(n.Line, "%s must be true or false", what)
	}
	return false
}

// Int reads a whole number from lowest to highest.
func (r *Reader) Int(n *Node, what string, lowest, highest int64) int64 {
	value, err := strconv.ParseInt(n.Text, 10, 64)
	switch {
	case err != nil:
		r.Errorf(n.Line, "%s must be a whole number", what)
	case value < lowest || value > highest:
		r.Errorf(n.Line, "%s must be from %d to %d", what, lowest, highest)
	default:
		return value
	}
	return 0
}

// Float reads a finite number, and reports whether there was one.
func (r *Reader) Float(n *Node, what string) (float64, bool) {
	value, err := strconv.ParseFloat(n.Text, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		r.Errorf(n.Line, "%s must be a number", what)
		return 0, false
	}
	return value, true
}

// Fraction reads a number above 0 and at most 1.
func (r *Reader) Fraction(n *Node, what string) float64 {
	value, ok := r.Float(n, what)
	if ok && (value <= 0 || value > 1) {
		r.Errorf(n.Line, "%s must be above 0 and at most 1", what)
	}
	return value
}

// Duration reads a positive time such as 90s, 1h30m or 4d.
func (r *Reader) Duration(n *Node, what string) time.Duration {
	value, err := ParseDuration(n.Text)
	if err != nil {
		r.Errorf(n.Line, "%s %v", what, err)
	}
	return value
}

// ParseDuration reads a positive time as time.ParseDuration does, or a number of days such as 4d. Its
// error is a sentence without a subject, so the caller puts the value's name in front.
func ParseDuration(text string) (time.Duration, error) {
	scale := time.Duration(1)
	days, inDays := strings.CutSuffix(text, "d")
	if inDays && strings.Trim(days, "0123456789.") == "" {
		text = days + "h"
		scale = 24
	}
	value, err := time.ParseDuration(text)
	if err != nil || value <= 0 || value > math.MaxInt64/scale {
		return 0, errors.New("must be a time above zero with its unit, such as 90s, 10m, 2h or 4d")
	}
	return value * scale, nil
}

// expect reports whether a node is of a kind. Any other kind is an error, except for null.
func (r *Reader) expect(n *Node, kind Kind, what, description string) bool {
	if n.Kind != kind && n.Kind != Null {
		r.Errorf(n.Line, "%s must be %s", what, description)
	}
	return n.Kind == kind
}
