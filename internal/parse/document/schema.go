package document

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Schema is a JSON Schema of draft 7, with the keywords that our files need. Schemas only help
// editors, so they may accept a file that its parser refuses.
//
// Schemas share their parts, so one must not be changed once it is in use.
type Schema struct {
	Dialect     string `json:"$schema,omitzero"`
	Title       string `json:"title,omitzero"`
	Description string `json:"description,omitzero"`
	Ref         string `json:"$ref,omitzero"`

	Type     []string `json:"type,omitzero"`
	Enum     []any    `json:"enum,omitzero"`
	Pattern  string   `json:"pattern,omitzero"`
	Examples []any    `json:"examples,omitzero"`

	Minimum          *int64 `json:"minimum,omitzero"`
	ExclusiveMinimum *int64 `json:"exclusiveMinimum,omitzero"`
	Maximum          *int64 `json:"maximum,omitzero"`

	Items    *Schema `json:"items,omitzero"`
	MinItems int     `json:"minItems,omitzero"`

	Properties           map[string]*Schema `json:"properties,omitzero"`
	PatternProperties    map[string]*Schema `json:"patternProperties,omitzero"`
	AdditionalProperties *Schema            `json:"additionalProperties,omitzero"`
	Required             []string           `json:"required,omitzero"`

	AllOf []*Schema `json:"allOf,omitzero"`
	AnyOf []*Schema `json:"anyOf,omitzero"`
	OneOf []*Schema `json:"oneOf,omitzero"`

	Definitions map[string]*Schema `json:"definitions,omitzero"`

	// target is the schema that Ref refers to.
	target *Schema
	// refusesAll marks the schema that is written as "false".
	refusesAll bool
}

const definitionsPrefix = "#/definitions/"

// yamlOnlyKeys lets any map have the keys that hold anchors, and the key that merges one.
var yamlOnlyKeys = map[string]*Schema{"^(x-|<<$)": {}}

// Types returns a schema that takes any value of these JSON types.
func Types(names ...string) *Schema { return &Schema{Type: names} }

// StringSchema returns the schema of a string. An empty pattern allows any.
func StringSchema(pattern string, examples ...any) *Schema {
	return &Schema{Type: []string{"string"}, Pattern: pattern, Examples: examples}
}

// EnumSchema returns a schema that takes just these words.
func EnumSchema[S ~string](words ...S) *Schema {
	schema := &Schema{}
	for _, word := range words {
		schema.Enum = append(schema.Enum, string(word))
	}
	return schema
}

// ListSchema returns the schema of a list, which may be null.
func ListSchema(item *Schema) *Schema {
	return &Schema{Type: []string{"array", "null"}, Items: item}
}

// MapSchema returns the schema of a map with keys of the user's choice, which may be null.
func MapSchema(value *Schema) *Schema {
	return &Schema{Type: []string{"object", "null"}, PatternProperties: yamlOnlyKeys, AdditionalProperties: value}
}

// AnyOf returns a schema that accepts a value if any of the choices does.
func AnyOf(choices ...*Schema) *Schema { return &Schema{AnyOf: choices} }

// Define returns a reference to a schema, which JSON prints only once, under that name.
func Define(name string, schema *Schema) *Schema {
	return &Schema{Ref: definitionsPrefix + name, target: schema}
}

// With returns a copy of the schema with a change. The change may set fields, but must not write to
// their maps or slices.
func (s *Schema) With(change func(*Schema)) *Schema {
	changed := *s
	if s.Ref != "" {
		// Draft 7 ignores every keyword next to a reference.
		changed = Schema{AllOf: []*Schema{s}}
	}
	change(&changed)
	return &changed
}

// Described returns a copy of the schema with a description, which editors show.
func (s *Schema) Described(description string) *Schema {
	return s.With(func(s *Schema) { s.Description = description })
}

// JSON returns the schema as a complete document, with the definitions that it refers to.
func (s *Schema) JSON(title string) string {
	root := s.With(func(root *Schema) {
		root.Dialect = "http://json-schema.org/draft-07/schema#"
		root.Title = title
		root.Definitions = map[string]*Schema{}
	})
	s.collectDefinitions(root.Definitions)
	text, err := json.Marshal(root, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		panic(err) // Schemas are constants of the program.
	}
	return string(text) + "\n"
}

// MarshalJSONTo writes the schema's fields, or "false" for the schema that refuses everything.
func (s *Schema) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if s.refusesAll {
		return encoder.WriteToken(jsontext.False)
	}
	type fields Schema // This type lacks the method, which would otherwise call itself.
	return json.MarshalEncode(encoder, (*fields)(s))
}

func (s *Schema) collectDefinitions(definitions map[string]*Schema) {
	if s == nil {
		return
	}
	if s.target != nil {
		definitions[strings.TrimPrefix(s.Ref, definitionsPrefix)] = s.target
	}
	parts := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, []*Schema{s.target, s.Items, s.AdditionalProperties})
	for _, part := range slices.AppendSeq(parts, maps.Values(s.Properties)) {
		part.collectDefinitions(definitions)
	}
}
