// Package schema holds the JSON Schemas of the files that users write. They are for editors: the parsers have the last word.
package schema

import _ "embed" // for the files

// Tasks is the schema of a tasks file in YAML.
//
//go:embed tasks.schema.json
var Tasks string

// Config is the schema of a configuration.
//
//go:embed config.schema.json
var Config string
