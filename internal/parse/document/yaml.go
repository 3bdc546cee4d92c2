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

// anchor is a value that aliases can refer to.
type anchor struct {
	node *Node
	// values counts the nodes in it, which each alias adds to the document's total.
	values int
}

// yamlConverter turns the YAML library's tree into Nodes, and resolves aliases and merges.
type yamlConverter struct {
	reader *Reader
	// anchors holds the anchors whose values have been converted. An alias inside its own anchor finds none.
	anchors map[*yaml.Node]anchor
	// lineLengths holds the bytes of each line of the text.
	lineLengths []int
	// values counts the nodes so far.
	values int
}

func (r *Reader) parseYAML(text []byte) (*Node, *syntaxError) {
	if countValueStarts(text) > maxYAMLValueStarts {
		return nil, syntaxErrorf(1, "the file has more than the limit of %d lines, commas, dashes and brackets", maxYAMLValueStarts)
	}
	// The library reads YAML 1.1 and 1.2 alike, but refuses a directive that names 1.2.
	if bytes.Contains(text, []byte("%YAML")) {
		text = version12.ReplaceAll(text, []byte("%YAML 1.1"))
	}
	var tooDeep *syntaxError
	limits := loaderlimits.New(loaderlimits.DepthFunc(func(depth int, _ *yaml.DepthContext) error {
		tooDeep = checkSize(1, depth-1, 0)
		if tooDeep != nil {
			return errors.ErrUnsupported
		}
		return nil
	}))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(limits))
	// body is the one document of the file that is not empty.
	var body *yaml.Node
	for err == nil {
		var doc yaml.Node
		err = loader.Load(&doc)
		if err != nil || len(doc.Content) == 0 || isNull(doc.Content[0]) {
			continue
		}
		if body != nil {
			return nil, syntaxErrorf(doc.Content[0].Line, "a second YAML document starts here; the file may hold only one")
		}
		body = doc.Content[0]
	}
	if !errors.Is(err, io.EOF) {
		return nil, explain(err, tooDeep, text)
	}
	if body == nil {
		return &Node{Line: 1}, nil
	}
	c := &yamlConverter{reader: r, anchors: map[*yaml.Node]anchor{}}
	for line := range bytes.Lines(text) {
		c.lineLengths = append(c.lineLengths, len(line))
	}
	return c.convert(body, 0)
}

// countValueStarts counts the characters that can begin a value. The library builds its whole tree, at up
// to 2 kB for each value, before the converter can count any, so this estimate has to come first.
func countValueStarts(text []byte) (count int) {
	for _, start := range []string{"\n", ",", "[", "{", "- ", "? "} {
		count += bytes.Count(text, []byte(start))
	}
	return count
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

var (
	version12     = regexp.MustCompile(`(?m)^%YAML +1\.2\b`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
)

// explain turns the library's error into one with advice. If a construct is left open, such as a quote
// that is never closed, the error points at the line where it began.
func explain(err error, tooDeep *syntaxError, text []byte) *syntaxError {
	failure, positioned := errors.AsType[*yaml.LoadError](err)
	if !positioned {
		return syntaxErrorf(1, "not valid YAML: %v", err)
	}
	// The library reports what is missing at the end of the file on a line after the last.
	last := 1 + bytes.Count(bytes.TrimRight(text, " \n"), []byte("\n"))
	line := min(max(1, failure.Mark.Line), last)
	cause := failure.Message
	if tooDeep != nil {
		return syntaxErrorf(line, "%s", tooDeep.cause)
	}
	if name := unknownAnchor.FindStringSubmatch(cause); name != nil {
		return noAnchor(line, name[1])
	}
	began := failure.ContextMark.Line
	if began > 0 && began < line && adviceForSpaces(text, line) == "" && !strings.Contains(failure.ContextMsg, "block") {
		line = began
	}
	// Wrong spaces on the line before can have made this line part of an unquoted value.
	advice := cmp.Or(adviceForSpaces(text, line), adviceForSpaces(text, line-1), adviceForText(lineOf(text, line)))
	return syntaxErrorf(line, "not valid YAML: %s%s", strings.TrimPrefix(failure.ContextMsg+", "+cause, ", "), advice)
}

func noAnchor(line int, name string) *syntaxError {
	return syntaxErrorf(line, "no anchor &%s comes before *%s; put text that starts with * in quotes", name, name)
}

// needsQuotes matches a key whose unquoted value YAML would take for something else.
var needsQuotes = regexp.MustCompile(`^[ -]*\w+: +([^"'\s].*: |[\[{@%` + "`" + `])`)

// unquotedPattern matches an item of a list that YAML would take for a tag or an alias, and that looks like a path.
var unquotedPattern = regexp.MustCompile(`(^ *- +|[\[,] *)(!|\*[*./])`)

func lineOf(text []byte, number int) []byte {
	for line := range bytes.Lines(text) {
		number--
		if number == 0 {
			return line
		}
	}
	return nil
}

// adviceForText looks at a line with a syntax error for the usual causes, other than its spaces.
func adviceForText(line []byte) string {
	switch {
	case bytes.HasPrefix(line, []byte("```")):
		return "; remove the Markdown fence around the text"
	case unquotedPattern.Match(line):
		return "; put text that starts with ! or * in quotes"
	case needsQuotes.Match(line):
		return "; if the value is meant as text, put it in quotes"
	}
	return ""
}

func adviceForSpaces(text []byte, number int) string {
	line := lineOf(text, number)
	if bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")) {
		return "; indent with spaces, not tabs"
	}
	if space := FindOddSpace(string(line)); space != "" {
		return fmt.Sprintf("; line %d holds %s", number, space)
	}
	return ""
}

func (c *yamlConverter) convert(source *yaml.Node, depth int) (n *Node, err *syntaxError) {
	n = &Node{Line: source.Line}
	valuesBefore := c.values
	c.values++
	if err := checkSize(n.Line, depth, c.values); err != nil {
		return nil, err
	}
	if tag := source.Tag; tag != "" && !strings.HasPrefix(tag, "!!") {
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
		n.Kind = List
		n.Items = make([]*Node, len(source.Content))
		for i := 0; i < len(n.Items) && err == nil; i++ {
			n.Items[i], err = c.convert(source.Content[i], depth+1)
		}
	case source.Kind == yaml.MappingNode:
		err = c.mapping(n, source.Content, depth)
	case !isNull(source):
		n.Kind = Scalar
		n.Text = source.Value
		if source.Style == 0 {
			n.Joined = source.Line <= len(c.lineLengths) && source.Column-1+len(n.Text) > c.lineLengths[source.Line-1]
			c.reader.warnOfLookalikes(n)
		}
	}
	if source.Anchor != "" {
		c.anchors[source] = anchor{node: n, values: c.values - valuesBefore}
	}
	return n, err
}

// mapping converts a map, whose keys and values alternate in pairs. The map's own keys win over the
// keys that "<<" merges in. Among merged keys, the first wins.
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
		first, repeated := lines[key.Text]
		switch {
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
