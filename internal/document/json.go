package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

type jsonParser struct {
	reader  *Reader
	text    []byte
	decoder *json.Decoder
	values  int
	// line is the one that holds text[offset].
	line, offset int
}

func (r *Reader) parseJSON(text []byte) (*Node, *syntaxError) {
	p := &jsonParser{reader: r, text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.decoder.UseNumber()
	root, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if _, err := p.decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, syntaxErrorf(p.currentLine(), "there is more text after the end of the JSON value")
	}
	return root, nil
}

func (p *jsonParser) currentLine() int {
	offset := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:offset], []byte("\n"))
	p.offset = offset
	return p.line
}

func (p *jsonParser) token() (json.Token, *syntaxError) {
	token, err := p.decoder.Token()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, syntaxErrorf(p.currentLine(), "the JSON ends too early")
	case err != nil:
		return nil, syntaxErrorf(p.currentLine(), "not valid JSON: %v", err)
	}
	return token, nil
}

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
	switch token := token.(type) {
	case nil:
	case string:
		n.Kind, n.Text = Scalar, token
	case json.Delim:
		if token == '[' {
			err = p.list(n, depth)
		} else {
			err = p.object(n, depth)
		}
		if err == nil {
			_, err = p.token()
		}
	default:
		n.Kind, n.Text = Scalar, fmt.Sprint(token)
	}
	return n, err
}

func (p *jsonParser) list(n *Node, depth int) *syntaxError {
	n.Kind = List
	for p.decoder.More() {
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
	for p.decoder.More() {
		token, err := p.token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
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
