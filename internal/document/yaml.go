package document

import (
	"bytes"
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

type anchor struct {
	node   *Node
	values int
}

type yamlConverter struct {
	reader  *Reader
	anchors map[string]anchor
	values  int
}

func (r *Reader) parseYAML(text []byte) (*Node, *syntaxError) {
	tokens := joinColons(lexer.Tokenize(string(text)))
	if err := checkNesting(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		if positioned, ok := errors.AsType[yaml.Error](err); ok && positioned.GetToken() != nil {
			line := positioned.GetToken().Position.Line
			return nil, syntaxErrorf(line, "not valid YAML: %s%s", strings.ReplaceAll(positioned.GetMessage(), "\t", `\t`), adviceFor(text, line))
		}
		return nil, syntaxErrorf(1, "not valid YAML: %v", err)
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			return nil, syntaxErrorf(doc.Body.GetToken().Position.Line, "a second YAML document starts here; the file may hold only one")
		}
		body = doc.Body
	}
	if body == nil {
		return &Node{Line: 1}, nil
	}
	c := &yamlConverter{reader: r, anchors: map[string]anchor{}}
	return c.convert(body, 0)
}

// joinColons mends a fault of the lexer. Within braces it takes every colon for
// that of a key, though one with no space after it is part of a value such as os:Linux.
func joinColons(tokens token.Tokens) (joined token.Tokens) {
	isPlain := func(t *token.Token) bool { return t.Indicator == token.NotIndicator && t.Type != token.InvalidType }
	var open []token.Type
	for i := 0; i < len(tokens); i++ {
		switch t, n := tokens[i], len(joined); t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, t.Type)
		case token.SequenceEndType, token.MappingEndType:
			open = open[:max(0, len(open)-1)]
		case token.MappingValueType:
			if len(open) == 0 || n < 2 || i+1 == len(tokens) || open[len(open)-1] != token.SequenceStartType && joined[n-2].Type != token.MappingValueType {
				break
			}
			if before, after := joined[n-1], tokens[i+1]; isPlain(before) && isPlain(after) && strings.HasPrefix(after.Origin, after.Value) {
				before.Type, before.Value, before.Origin = token.StringType, before.Value+":"+after.Value, before.Origin+":"+after.Origin
				i++
				continue
			}
		}
		joined.Add(tokens[i])
	}
	return joined
}

// needsQuotes matches a key whose plain value YAML would take for something else.
var needsQuotes = regexp.MustCompile(`^[ -]*\w+: +([^"'\s].*: |[\[{@%` + "`" + `])`)

// adviceFor looks at a line with a syntax error for the usual causes.
func adviceFor(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		switch number--; {
		case number != 0:
		case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
			return "; indent with spaces, not tabs"
		case bytes.ContainsRune(line, '\u00a0'):
			return "; the line holds a no-break space"
		case needsQuotes.Match(line):
			return "; if the value is meant as text, put it in quotes"
		}
	}
	return ""
}

// checkNesting refuses deep brackets and runs of dashes before the parser,
// whose cost grows with the square of the depth, sees them.
func checkNesting(tokens token.Tokens) *syntaxError {
	brackets, dashes, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			line, dashes = t.Position.Line, 0
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		}
		if err := checkSize(line, brackets+dashes, 0); err != nil {
			return err
		}
	}
	return nil
}

func (c *yamlConverter) convert(source ast.Node, depth int) (*Node, *syntaxError) {
	n := &Node{Line: source.GetToken().Position.Line}
	c.values++
	if err := checkSize(n.Line, depth, c.values); err != nil {
		return nil, err
	}
	switch source := source.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		before := c.values
		n, err := c.convert(source.Value, depth)
		c.anchors[source.Name.GetToken().Value] = anchor{node: n, values: c.values - before}
		return n, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		target, known := c.anchors[name]
		if !known {
			return nil, syntaxErrorf(n.Line, "no anchor &%s comes before *%s; put text that starts with * in quotes", name, name)
		}
		c.values += target.values
		return target.node, checkSize(n.Line, depth, c.values)
	case *ast.TagNode:
		if tag := source.Start.Value; len(tag) < 2 || tag[:2] != "!!" {
			return nil, syntaxErrorf(n.Line, "YAML reads %q as a tag; put text that starts with ! in quotes", tag)
		}
		return c.convert(source.Value, depth)
	case *ast.MappingKeyNode:
		return c.convert(source.Value, depth)
	case *ast.SequenceNode:
		n.Kind = List
		for _, value := range source.Values {
			item, err := c.convert(value, depth+1)
			if err != nil {
				return nil, err
			}
			n.Items = append(n.Items, item)
		}
	case *ast.MappingNode:
		return n, c.mapping(n, source.Values, depth)
	case *ast.MappingValueNode:
		return n, c.mapping(n, []*ast.MappingValueNode{source}, depth)
	case *ast.LiteralNode:
		n.Kind, n.Text = Scalar, source.Value.Value
	default:
		n.Kind, n.Text = Scalar, source.GetToken().Value
	}
	return n, nil
}

func (c *yamlConverter) mapping(n *Node, pairs []*ast.MappingValueNode, depth int) *syntaxError {
	n.Kind = Map
	lines := map[string]int{}
	var merged []*Node
	for _, pair := range pairs {
		key, err := c.convert(pair.Key, depth+1)
		if err != nil {
			return err
		}
		value, err := c.convert(pair.Value, depth+1)
		if err != nil {
			return err
		}
		switch first, repeated := lines[key.Text]; {
		case pair.Key.IsMergeKey() && value.Kind == List:
			merged = append(merged, value.Items...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case key.Kind != Scalar:
			c.reader.Errorf(key.Line, "a key must be text; put it in quotes")
		case repeated:
			c.reader.Errorf(key.Line, "%q is already given on line %d", key.Text, first)
		default:
			lines[key.Text] = key.Line
			n.Entries = append(n.Entries, Entry{Key: key.Text, Line: key.Line, Value: value})
		}
	}
	for _, source := range merged {
		if source.Kind != Map {
			return syntaxErrorf(source.Line, "<< merges only maps")
		}
		for _, entry := range source.Entries {
			if _, given := lines[entry.Key]; !given {
				lines[entry.Key] = entry.Line
				n.Entries = append(n.Entries, entry)
			}
		}
	}
	return nil
}
