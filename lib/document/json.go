package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ParseJSON parses a sequence of JSON values: one document, or JSON Lines.
func ParseJSON(data []byte) ([]*Value, error) {
	data, err := asText(data)
	if err != nil {
		return nil, err
	}
	p := jsonParser{data: data, tokens: json.NewDecoder(bytes.NewReader(data)), line: 1}
	p.tokens.UseNumber()
	var values []*Value
	for len(bytes.TrimSpace(data[p.tokens.InputOffset():])) > 0 {
		v, err := p.value(0)
		if errors.Is(err, io.EOF) {
			err = errors.New("it ends too soon")
		}
		if limit, ok := errors.AsType[*Error](err); ok {
			return nil, limit
		}
		if err != nil {
			return nil, &Error{Line: p.advance(), Problem: "this is not valid JSON: " + err.Error()}
		}
		values = append(values, v)
	}
	return values, nil
}

// CheckJSONSize holds a document that [encoding/json] is to decode to the limits of [ParseJSON], and
// so refuses one that is malformed too. One that is too short to do any harm passes unread.
func CheckJSONSize(data []byte) error {
	const harmless = 64 << 10
	if len(data) <= harmless {
		return nil
	}
	_, err := ParseJSON(data)
	return err
}

type jsonParser struct {
	data    []byte
	tokens  *json.Decoder
	values  int
	line    int
	counted int64 // the offset that line belongs to
}

// advance returns the line of the token last read.
func (p *jsonParser) advance() int {
	offset := p.tokens.InputOffset()
	p.line += bytes.Count(p.data[p.counted:offset], []byte("\n"))
	p.counted = offset
	return p.line
}

func (p *jsonParser) value(depth int) (*Value, error) {
	if depth > maxDepth {
		return nil, tooDeep(p.line)
	}
	if p.values++; p.values > maxValues {
		return nil, &Error{Line: p.line, Problem: fmt.Sprintf("there are over %d values; split the document", maxValues)}
	}
	token, err := p.tokens.Token()
	if err != nil {
		return nil, err
	}
	v := &Value{line: p.advance()}
	switch token {
	case nil:
		return v, nil
	case json.Delim('['):
		v.kind = list
	case json.Delim('{'):
		v.kind = object
	default:
		v.kind, v.text = scalar, fmt.Sprint(token)
		return v, nil
	}
	for p.tokens.More() {
		if len(v.items) == maxItems {
			return nil, tooLong(v.line)
		}
		if err := p.member(v, depth); err != nil {
			return nil, err
		}
	}
	_, err = p.tokens.Token() // the closing bracket
	return v, err
}

func (p *jsonParser) member(parent *Value, depth int) error {
	if parent.kind == object {
		name, err := p.tokens.Token()
		if err != nil {
			return err
		}
		parent.keys = append(parent.keys, key{fmt.Sprint(name), p.advance()})
	}
	item, err := p.value(depth + 1)
	parent.items = append(parent.items, item)
	return err
}
