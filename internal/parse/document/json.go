package document

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

type jsonParser struct {
	reader  *Reader
	text    []byte
	decoder *jsontext.Decoder
	values  int
	// line is the one that holds text[offset].
	line, offset int
}

func (r *Reader) parseJSON(text []byte) (*Node, *syntaxError) {
	p := &jsonParser{reader: r, text: text, decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), line: 1}
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, syntaxErrorf(p.currentLine(), "there is more text after the end of the JSON value")
	}
	return root, nil
}

func (p *jsonParser) currentLine() int { return p.lineAt(p.decoder.InputOffset()) }

func (p *jsonParser) lineAt(offset int64) int {
	if end := min(int(offset), len(p.text)); end > p.offset {
		p.line, p.offset = p.line+bytes.Count(p.text[p.offset:end], []byte("\n")), end
	}
	return p.line
}

func (p *jsonParser) token() (jsontext.Token, *syntaxError) {
	token, err := p.decoder.ReadToken()
	if err == nil {
		return token, nil
	}
	syntax, is := errors.AsType[*jsontext.SyntacticError](err)
	if !is || errors.Is(err, io.ErrUnexpectedEOF) {
		return token, syntaxErrorf(p.currentLine(), "the JSON ends too early")
	}
	return token, syntaxErrorf(p.lineAt(syntax.ByteOffset), "not valid JSON: %v", syntax.Err)
}

// more also holds where there is an error, which the next token then is.
func (p *jsonParser) more(end jsontext.Kind) bool { return p.decoder.PeekKind() != end }

func (p *jsonParser) value(depth int) (*Node, *syntaxError) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	n := &Node{Line: p.currentLine()}
	p.values++
	if err := checkSize(n.Line, depth, p.values); err != nil {
		return nil, err
	}
	switch kind := token.Kind(); kind {
	case 'n':
	case '[', '{':
		if kind == '[' {
			err = p.list(n, depth)
		} else {
			err = p.object(n, depth)
		}
		if err == nil {
			_, err = p.token()
		}
	default:
		n.Kind, n.Text = Scalar, token.String()
	}
	return n, err
}

func (p *jsonParser) list(n *Node, depth int) *syntaxError {
	n.Kind = List
	for p.more(']') {
		item, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		n.Items = append(n.Items, item)
	}
	return nil
}

func (p *jsonParser) object(n *Node, depth int) *syntaxError {
	n.Kind = Map
	places := map[string]int{}
	for p.more('}') {
		token, err := p.token()
		if err != nil {
			return err
		}
		key := token.String()
		entry := Entry{Key: key, Line: p.currentLine()}
		if entry.Value, err = p.value(depth + 1); err != nil {
			return err
		}
		if place, repeated := places[key]; repeated {
			p.reader.Warnf(entry.Line, "%q is given again, and replaces the one on line %d", key, n.Entries[place].Line)
			n.Entries[place] = entry
			continue
		}
		places[key] = len(n.Entries)
		n.Entries = append(n.Entries, entry)
	}
	return nil
}

func checkSize(line, depth, values int) *syntaxError {
	if depth > maxDepth {
		return syntaxErrorf(line, "values are nested more than %d deep", maxDepth)
	}
	if values > maxValues {
		return syntaxErrorf(line, "the file holds more than %d values, counting what aliases stand for", maxValues)
	}
	return nil
}
