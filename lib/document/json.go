package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ParseJSON parses a sequence of JSON values, such as one document or JSON Lines. Empty
// input gives no values. The text may be UTF-8, or UTF-16 with a byte-order mark. Any
// error is an [*Error].
func ParseJSON(data []byte) ([]*Value, error) {
	text, err := toUTF8(data)
	if err != nil {
		return nil, err
	}

	p := newJSONParser(text)
	var values []*Value
	for !p.atEnd() {
		v, err := p.parseValue(0)
		if err != nil {
			return nil, p.explain(err)
		}
		values = append(values, &v)
	}
	return values, nil
}

// CheckJSONSize applies the limits of [ParseJSON] to a document that the caller is about
// to decode with [encoding/json], which could otherwise be made to use a great deal of
// memory. A document of up to 64KiB can do no harm, and passes without being read. A
// longer one is parsed, so it is also refused if it is malformed.
func CheckJSONSize(data []byte) error {
	const maxUncheckedBytes = 64 << 10
	if len(data) <= maxUncheckedBytes {
		return nil
	}
	_, err := ParseJSON(data)
	return err
}

// A jsonParser builds Values from the tokens of [encoding/json]. Reading tokens lets it
// record lines, keep duplicate keys for [Decode] to report, and stop at a limit.
type jsonParser struct {
	text       []byte
	decoder    *json.Decoder
	stack      partStack
	valueCount int

	// line is the line at lineOffset in text. Both only move forward, so the newlines
	// are counted once however many values there are.
	line       int
	lineOffset int64
}

func newJSONParser(text []byte) *jsonParser {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // This keeps each number as it was written.
	return &jsonParser{text: text, decoder: decoder, line: 1}
}

// atEnd reports whether only white space is left.
func (p *jsonParser) atEnd() bool {
	rest := p.text[p.decoder.InputOffset():]
	return len(bytes.TrimSpace(rest)) == 0
}

// updateLine moves p.line forward to the token that was read last, and returns it.
func (p *jsonParser) updateLine() int {
	offset := p.decoder.InputOffset()
	p.line += bytes.Count(p.text[p.lineOffset:offset], []byte("\n"))
	p.lineOffset = offset
	return p.line
}

// explain turns an error from parseValue into an Error that has a line.
func (p *jsonParser) explain(err error) *Error {
	if overLimit, ok := errors.AsType[*Error](err); ok {
		return overLimit
	}
	if errors.Is(err, io.EOF) {
		return errorAt(p.updateLine(), "", "this is not valid JSON: it ends too soon")
	}
	return errorAt(p.updateLine(), "", "this is not valid JSON: %v", err)
}

// parseValue reads the next value, and everything inside it.
func (p *jsonParser) parseValue(depth int) (Value, error) {
	if depth > maxDepth {
		return Value{}, tooDeep(p.line)
	}
	p.valueCount++
	if p.valueCount > maxValues {
		return Value{}, tooManyValues(p.line)
	}

	token, err := p.decoder.Token()
	if err != nil {
		return Value{}, err
	}
	line := p.updateLine()
	switch token {
	case nil:
		return newNull(line), nil
	case json.Delim('['):
		return p.parseCollection(kindList, line, depth)
	case json.Delim('{'):
		return p.parseCollection(kindObject, line, depth)
	default:
		return newScalar(textOf(token), line), nil
	}
}

// parseCollection reads the contents of a list or an object, up to and including its closing bracket.
func (p *jsonParser) parseCollection(k kind, line, depth int) (Value, error) {
	from := len(p.stack)
	for count := 0; p.decoder.More(); count++ {
		if count == maxItems {
			return Value{}, tooManyItems(line)
		}
		if k == kindObject {
			name, err := p.decoder.Token()
			if err != nil {
				return Value{}, err
			}
			p.stack = append(p.stack, newScalar(textOf(name), p.updateLine()))
		}

		item, err := p.parseValue(depth + 1)
		if err != nil {
			return Value{}, err
		}
		p.stack = append(p.stack, item)
	}

	_, err := p.decoder.Token()
	return newCollection(k, p.stack.pop(from), line), err
}

func textOf(token json.Token) string {
	if text, ok := token.(string); ok {
		return text
	}
	return fmt.Sprint(token)
}
