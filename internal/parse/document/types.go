package document

import (
	"os"
	"path/filepath"
	"strings"
)

// Type is a kind of value that keys can have. It joins the way to read the value to the schema that describes it.
type Type[V any] struct {
	Schema *Schema
	// Read reports a wrong value to the reader. The parameter "what" names the value in such a problem, and
	// is usually its key.
	Read func(r *Reader, n *Node, what string) V
}

// NewType returns a Type, and spares the caller from naming V.
func NewType[V any](schema *Schema, read func(r *Reader, n *Node, what string) V) Type[V] {
	return Type[V]{Schema: schema, Read: read}
}

// The types that both the tasks file and the configuration use.
var (
	// Text is any scalar, as it was written.
	Text = NewType(Define("text", Types("string", "number", "boolean")), (*Reader).Text)
	// Texts is a list of scalars.
	Texts = NewType(ListSchema(Text.Schema), (*Reader).Texts)
	// Bool is true or false, in any of YAML's spellings.
	Bool = NewType(Define("boolean", &Schema{Enum: []any{true, false, "yes", "no", "on", "off"}}), (*Reader).Bool)
	// Fraction is a number above 0 and at most 1.
	Fraction = NewType(&Schema{Type: []string{"number"}, ExclusiveMinimum: new(int64(0)), Maximum: new(int64(1))}, (*Reader).Fraction)
	// Duration is a positive time with its unit.
	Duration = NewType(
		Define("duration", StringSchema(`^((\d+\.?\d*|\.\d+)d|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$`, "10m", "90s", "1h30m", "4d")),
		(*Reader).Duration)
	// Path is a path on this machine. A relative one starts from the document's folder, and "~/" from the user's home.
	Path = NewType(Text.Schema, func(r *Reader, n *Node, what string) string { return r.ResolvePath(r.Text(n, what)) })

	// DimensionSchema describes a key:value pair. Tasks and machines have different rules for reading one.
	DimensionSchema = Define("dimension", StringSchema(`^[^:]+:.+$`, "os:Linux"))
)

// Int is a whole number from lowest to highest.
func Int(lowest, highest int) Type[int] {
	schema := &Schema{Type: []string{"integer"}, Minimum: new(int64(lowest)), Maximum: new(int64(highest))}
	return NewType(schema, func(r *Reader, n *Node, what string) int {
		return int(r.Int(n, what, int64(lowest), int64(highest)))
	})
}

// ListOf is a list of values of one type. An empty list is read as nil.
func ListOf[V any](item Type[V]) Type[[]V] {
	return NewType(ListSchema(item.Schema), func(r *Reader, n *Node, what string) []V {
		var values []V
		eachOf := "each of " + what
		for _, node := range r.Items(n, what) {
			values = append(values, item.Read(r, node, eachOf))
		}
		return values
	})
}

// Deferred leaves a value unread, for a key that can only be understood once the rest of its map is known.
func Deferred(schema *Schema) Type[*Node] {
	return NewType(schema, func(_ *Reader, n *Node, _ string) *Node { return n })
}

// Checked returns the type with a further check, which runs after a value is read.
func (t Type[V]) Checked(check func(r *Reader, n *Node, what string, value V)) Type[V] {
	return NewType(t.Schema, func(r *Reader, n *Node, what string) V {
		value := t.Read(r, n, what)
		check(r, n, what, value)
		return value
	})
}

// Called returns the type with other words for the value in problems than its key.
func (t Type[V]) Called(what string) Type[V] {
	return NewType(t.Schema, func(r *Reader, n *Node, _ string) V { return t.Read(r, n, what) })
}

// WithSchema returns the type with another schema.
func (t Type[V]) WithSchema(schema *Schema) Type[V] { return NewType(schema, t.Read) }

// ResolvePath returns the path that a text in the document refers to, as Path describes.
func (r *Reader) ResolvePath(text string) string {
	if rest, inHome := strings.CutPrefix(text, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if text == "" || filepath.IsAbs(text) {
		return text
	}
	return filepath.Join(filepath.Dir(r.name), text)
}
