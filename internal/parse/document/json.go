package document

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonParser builds Nodes from the tokens of a JSON text.
type jsonParser struct {
	reader  *Reader
	text    []byte
	decoder *jsontext.Decoder
	// values counts the nodes so far.
	values int
	// line is the number of the line that holds text[offset]. Both only move forward.
	line, offset int
}

func (r *Reader) parseJSON(text []byte) (*Node, *syntaxError) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	p := &jsonParser{reader: r, text: text, decoder: decoder, line: 1}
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
		p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
		p.offset = end
	}
	return p.line
}

func (p *jsonParser) token() (jsontext.Token, *syntaxError) {
	token, err := p.decoder.ReadToken()
	if err == nil {
		return token, nil
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	if !isSyntax || errors.Is(err, io.ErrUnexpectedEOF) {
		return token, syntaxErrorf(p.currentLine(), "the JSON ends too early")
	}
	return token, syntaxErrorf(p.lineAt(syntax.ByteOffset), "not valid JSON: %v", syntax.Err)
}

// more reports whether a list or an object goes on before its end token. It is also true at a syntax
// error, which reading the next token then returns.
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
			_, err = p.token() // This is the closing bracket.
		}
	default:
		n.Kind = Scalar
		n.Text = token.String()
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
	indexes := map[string]int{}
	for p.more('}') {
		token, err := p.token()
		if err != nil {
			return err
		}
		key := token.String()
		entry := Entry{Key: key, Line: p.currentLine()}
		entry.Value, err = p.value(depth + 1)
		if err != nil {
			return err
		}
		if i, repeated := indexes[key]; repeated {
			p.reader.Warnf(entry.Line, "%q is given again, and replaces the one on line %d", key, n.Entries[i].Line)
			n.Entries[i] = entry
			continue
		}
		indexes[key] = len(n.Entries)
		n.Entries = append(n.Entries, entry)
	}
	return nil
}
