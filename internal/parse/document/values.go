package document

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Fields maps each key that a map may have to what reads its value.
type Fields map[string]func(*Node)

// Fields reads a map with known keys. A null value counts as not given, and
// keys that start with "x-" are left for anchors. what names the map in problems.
func (r *Reader) Fields(n *Node, what string, fields Fields) {
	for _, entry := range r.Entries(n, what) {
		read := fields[entry.Key]
		if read == nil && r.format == JSON {
			for key := range fields {
				if strings.EqualFold(key, entry.Key) {
					read = fields[key]
				}
			}
		}
		switch {
		case read == nil:
			hint := r.Suggest(entry.Key, maps.Keys(fields))
			if hint == "" && r.format == YAML {
				hint = "; the keys are " + strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			}
			r.Strictf(entry.Line, "unknown key %q in %s%s", entry.Key, what, hint)
		case entry.Value.Kind != Null:
			read(entry.Value)
		}
	}
}

// Entries reads a map with keys of the user's choice, in the order written.
// In YAML, those that start with "x-" are left out.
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
	for _, item := range r.Items(n, what) {
		texts = append(texts, r.Text(item, "each of "+what))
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

// Int reads a whole number within limits.
func (r *Reader) Int(n *Node, what string, least, most int64) int64 {
	value, err := strconv.ParseInt(n.Text, 10, 64)
	switch {
	case err != nil:
		r.Errorf(n.Line, "%s must be a whole number", what)
	case value < least || value > most:
		r.Errorf(n.Line, "%s must be from %d to %d", what, least, most)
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

// ParseDuration is Duration for any text. Its error completes a sentence that names the value.
func ParseDuration(text string) (time.Duration, error) {
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		text, scale = days+"h", 24
	}
	value, err := time.ParseDuration(text)
	if err != nil || value <= 0 || value > math.MaxInt64/scale {
		return 0, errors.New("must be a time above zero with its unit, such as 90s, 10m, 2h or 4d")
	}
	return value * scale, nil
}

func (r *Reader) expect(n *Node, kind Kind, what, description string) bool {
	if n.Kind != kind && n.Kind != Null {
		r.Errorf(n.Line, "%s must be %s", what, description)
	}
	return n.Kind == kind
}
