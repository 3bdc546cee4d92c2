package document

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
)

type anchor struct {
	node   *Node
	values int
}

type yamlConverter struct {
	reader *Reader
	// anchors holds those whose values are complete.
	anchors map[*yaml.Node]anchor
	values  int
}

func (r *Reader) parseYAML(text []byte) (*Node, *syntaxError) {
	if countMarks(text) > maxYAMLMarks {
		return nil, syntaxErrorf(1, "the file has more than the limit of %d lines, commas, dashes and brackets", maxYAMLMarks)
	}
	// The library reads both versions alike, and takes only one of the names.
	if bytes.Contains(text, []byte("%YAML")) {
		text = version12.ReplaceAll(text, []byte("%YAML 1.1"))
	}
	var tooDeep *syntaxError
	limits := loaderlimits.New(loaderlimits.DepthFunc(func(depth int, _ *yaml.DepthContext) error {
		if tooDeep = checkSize(1, depth-1, 0); tooDeep != nil {
			return errors.ErrUnsupported
		}
		return nil
	}))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(limits))
	var body *yaml.Node
	for err == nil {
		var doc yaml.Node
		if err = loader.Load(&doc); err != nil || len(doc.Content) == 0 || isNull(doc.Content[0]) {
			continue
		} else if body != nil {
			return nil, syntaxErrorf(doc.Content[0].Line, "a second YAML document starts here; the file may hold only one")
		}
		body = doc.Content[0]
	}
	if !errors.Is(err, io.EOF) {
		return nil, explain(err, tooDeep, text)
	} else if body == nil {
		return &Node{Line: 1}, nil
	}
	c := &yamlConverter{reader: r, anchors: map[*yaml.Node]anchor{}}
	return c.convert(body, 0)
}

// countMarks counts all that can begin a value. The library builds its whole tree, at up to 2 kB a value, before ours can count any.
func countMarks(text []byte) (count int) {
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "? "} {
		count += bytes.Count(text, []byte(mark))
	}
	return count
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

var (
	version12     = regexp.MustCompile(`(?m)^%YAML +1\.2\b`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
)

// explain points at where a construct began if that is what is wrong, as with a quote that is never closed.
func explain(err error, tooDeep *syntaxError, text []byte) *syntaxError {
	failure, positioned := errors.AsType[*yaml.LoadError](err)
	if !positioned {
		return syntaxErrorf(1, "not valid YAML: %v", err)
	}
	// What is missing at the end is reported after the last line.
	last := 1 + bytes.Count(bytes.TrimRight(text, " \n"), []byte("\n"))
	line, cause := min(max(1, failure.Mark.Line), last), failure.Message
	if tooDeep != nil {
		return syntaxErrorf(line, "%s", tooDeep.cause)
	} else if name := unknownAnchor.FindStringSubmatch(cause); name != nil {
		return noAnchor(line, name[1])
	}
	if began := failure.ContextMark.Line; began > 0 && began < line && adviceForSpaces(text, line) == "" && !strings.Contains(failure.ContextMsg, "block") {
		line = began
	}
	advice := adviceFor(text, line)
	// The line before can be what has made this one part of a plain value.
	return syntaxErrorf(line, "not valid YAML: %s%s", strings.TrimPrefix(failure.ContextMsg+", "+cause, ", "), cmp.Or(advice, adviceForSpaces(text, line-1)))
}

func noAnchor(line int, name string) *syntaxError {
	return syntaxErrorf(line, "no anchor &%s comes before *%s; put text that starts with * in quotes", name, name)
}

// needsQuotes matches a key whose plain value YAML would take for something else.
var needsQuotes = regexp.MustCompile(`^[ -]*\w+: +([^"'\s].*: |[\[{@%` + "`" + `])`)

func lineOf(text []byte, number int) []byte {
	for line := range bytes.Lines(text) {
		if number--; number == 0 {
			return line
		}
	}
	return nil
}

// adviceFor looks at a line with a syntax error for the usual causes.
func adviceFor(text []byte, number int) string {
	if advice := adviceForSpaces(text, number); advice != "" || !needsQuotes.Match(lineOf(text, number)) {
		return advice
	}
	return "; if the value is meant as text, put it in quotes"
}

func adviceForSpaces(text []byte, number int) string {
	switch line := lineOf(text, number); {
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		return "; indent with spaces, not tabs"
	case bytes.ContainsRune(line, '\u00a0'):
		return fmt.Sprintf("; line %d holds a no-break space", number)
	}
	return ""
}

func (c *yamlConverter) convert(source *yaml.Node, depth int) (n *Node, err *syntaxError) {
	n, before := &Node{Line: source.Line}, c.values
	c.values++
	if err := checkSize(n.Line, depth, c.values); err != nil {
		return nil, err
	} else if tag := source.Tag; tag != "" && !strings.HasPrefix(tag, "!!") {
		return nil, syntaxErrorf(n.Line, "YAML reads %q as a tag; put text that starts with ! in quotes", tag)
	}
	switch {
	case source.Kind == yaml.AliasNode:
		target, known := c.anchors[source.Alias]
		if !known {
			return nil, noAnchor(n.Line, source.Value)
		}
		c.values += target.values
		return target.node, checkSize(n.Line, depth, c.values)
	case source.Kind == yaml.SequenceNode:
		n.Kind, n.Items = List, make([]*Node, len(source.Content))
		for i := 0; i < len(n.Items) && err == nil; i++ {
			n.Items[i], err = c.convert(source.Content[i], depth+1)
		}
	case source.Kind == yaml.MappingNode:
		err = c.mapping(n, source.Content, depth)
	case !isNull(source):
		n.Kind, n.Text = Scalar, source.Value
	}
	if source.Anchor != "" {
		c.anchors[source] = anchor{node: n, values: c.values - before}
	}
	return n, err
}

func (c *yamlConverter) mapping(n *Node, pairs []*yaml.Node, depth int) *syntaxError {
	n.Kind = Map
	lines := map[string]int{}
	var merged []*Node
	for pair := range slices.Chunk(pairs, 2) {
		merges := pair[0].Tag == "!!merge"
		key, err := c.convert(pair[0], depth+1)
		if err != nil {
			return err
		}
		value, err := c.convert(pair[1], depth+1)
		if err != nil {
			return err
		}
		switch first, repeated := lines[key.Text]; {
		case merges && value.Kind == List:
			merged = append(merged, value.Items...)
		case merges:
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
