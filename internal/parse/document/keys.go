package document

import (
	"slices"
	"strings"
)

// Key is the one description of a key that a map may have: its name, its documentation, its schema, and
// how its value is read into a T.
type Key[T any] struct {
	name string
	// schema includes the description.
	schema   *Schema
	required bool
	read     func(into *T, r *Reader, n *Node)
	// group is the same for keys that are Alternatives, and otherwise empty.
	group string
	// advice is set for a Foreign key, which has no schema and is never read.
	advice string
}

// NewKey describes a key whose value has a Type. set stores the value that was read.
func NewKey[T, V any](name, description string, valueType Type[V], set func(into *T, value V)) Key[T] {
	return CustomKey(name, description, valueType.Schema, func(into *T, r *Reader, n *Node) {
		set(into, valueType.Read(r, n, name))
	})
}

// CustomKey describes a key whose value cannot be read without the T, for example because it refers to
// other parts of the file.
func CustomKey[T any](name, description string, schema *Schema, read func(into *T, r *Reader, n *Node)) Key[T] {
	return Key[T]{name: name, schema: schema.Described(description), read: read}
}

// Section describes a key whose value is a map with more keys of the same T.
func Section[T any](name, description string, keys Keys[T]) Key[T] {
	return CustomKey(name, description, keys.Schema(), func(into *T, r *Reader, n *Node) { keys.Read(r, n, name, into) })
}

// Foreign describes keys that the map does not have, but that users know from other programs. Each is reported as
// unknown, with advice such as `did you mean "script"?`.
func Foreign[T any](advice string, names ...string) (keys Keys[T]) {
	for _, name := range names {
		keys = append(keys, Key[T]{name: name, advice: advice})
	}
	return keys
}

// Name returns the key as users write it.
func (k Key[T]) Name() string { return k.name }

// Required marks the key as required in the schema. The code that reads the map must still report that
// it is missing, in words that suit the case.
func (k Key[T]) Required() Key[T] {
	k.required = true
	return k
}

// Keys describes a map with known keys. It both reads such a map and gives its schema, so the two cannot differ.
type Keys[T any] []Key[T]

// Read reads a map's values, in the order written, and reports its unknown keys. A null value counts as
// not given. The parameter "what" names the map in problems.
func (keys Keys[T]) Read(r *Reader, n *Node, what string, into *T) {
	for _, entry := range r.Entries(n, what) {
		switch i := keys.find(r, entry.Key); {
		case i < 0:
			r.reportUnknownKey(entry, what, keys.names())
		case keys[i].advice != "":
			r.Strictf(entry.Line, "unknown key %q in %s; %s", entry.Key, what, keys[i].advice)
		case entry.Value.Kind != Null:
			keys[i].read(into, r, entry.Value)
		}
	}
}

// find returns the index of the key that a document means by a name, or -1.
func (keys Keys[T]) find(r *Reader, written string) int {
	i := keys.index(written)
	if i < 0 && r.format == JSON {
		i = slices.IndexFunc(keys, func(key Key[T]) bool { return strings.EqualFold(key.name, written) })
	}
	return i
}

// NameOf returns the name of the key that Read takes a written one for, or "" if that is unknown.
func (keys Keys[T]) NameOf(r *Reader, written string) string {
	if i := keys.find(r, written); i >= 0 && keys[i].advice == "" {
		return keys[i].name
	}
	return ""
}

// Alternatives returns the keys marked as different ways to set the same thing.
func (keys Keys[T]) Alternatives() Keys[T] {
	marked := slices.Clone(keys)
	for i := range marked {
		marked[i].group = keys[0].name
	}
	return marked
}

// Replaces reports whether two names are of the same key, or of Alternatives.
func (keys Keys[T]) Replaces(name, other string) bool {
	i, j := keys.index(name), keys.index(other)
	return i >= 0 && j >= 0 && (i == j || keys[i].group != "" && keys[i].group == keys[j].group)
}

// Has reports whether one of the keys has exactly this name.
func (keys Keys[T]) Has(name string) bool { return keys.index(name) >= 0 }

func (keys Keys[T]) index(name string) int {
	for i := range keys {
		if keys[i].name == name {
			return i
		}
	}
	return -1
}

func (keys Keys[T]) names() []string {
	var names []string
	for _, key := range keys {
		if key.advice == "" {
			names = append(names, key.name)
		}
	}
	return names
}

// Schema returns the schema of the map. The map may be null unless one of its keys is required.
func (keys Keys[T]) Schema() *Schema {
	schema := MapSchema(&Schema{refusesAll: true})
	schema.Properties = make(map[string]*Schema, len(keys))
	for _, key := range keys {
		if key.advice != "" {
			continue
		}
		schema.Properties[key.name] = key.schema
		if key.required {
			schema.Type = []string{"object"}
			schema.Required = append(schema.Required, key.name)
		}
	}
	return schema
}

// Guarded returns the keys with a check that runs before each is read. If it returns false, the value is skipped.
func (keys Keys[T]) Guarded(allow func(into *T, r *Reader, key string, n *Node) bool) Keys[T] {
	guarded := slices.Clone(keys)
	for i, key := range keys {
		guarded[i].read = func(into *T, r *Reader, n *Node) {
			if allow(into, r, key.name, n) {
				key.read(into, r, n)
			}
		}
	}
	return guarded
}

// Embed turns the keys of an Inner into keys of an Outer that holds one, so that two maps can share them.
func Embed[Outer, Inner any](keys Keys[Inner], inner func(*Outer) *Inner) Keys[Outer] {
	embedded := make(Keys[Outer], len(keys))
	for i, key := range keys {
		read := func(into *Outer, r *Reader, n *Node) { key.read(inner(into), r, n) }
		embedded[i] = Key[Outer]{name: key.name, schema: key.schema, required: key.required, read: read, group: key.group, advice: key.advice}
	}
	return embedded
}

// Fields maps each key that a map may have to the function that reads its value. It is the short form
// of Keys, for maps that need no schema.
type Fields map[string]func(*Node)

// Fields reads a map as Keys.Read does.
func (r *Reader) Fields(n *Node, what string, fields Fields) {
	keys := make(Keys[Fields], 0, len(fields))
	for name := range fields {
		keys = append(keys, Key[Fields]{name: name, read: func(_ *Fields, _ *Reader, n *Node) { fields[name](n) }})
	}
	keys.Read(r, n, what, nil)
}

func (r *Reader) reportUnknownKey(entry Entry, what string, known []string) {
	hint := r.Suggest(entry.Key, slices.Values(known))
	if hint == "" && r.format == YAML {
		slices.Sort(known)
		hint = "; the keys are " + strings.Join(known, ", ")
	}
	r.Strictf(entry.Line, "unknown key %q in %s%s", entry.Key, what, hint)
}
