package document

import (
	"errors"
	"strings"
)

// errUnsupported means that a [yamlReader] has met something that it leaves to the
// library. The text may or may not be valid. This error never leaves the package.
var errUnsupported = errors.New("this YAML is left to the library")

// A yamlReader reads a YAML stream in one pass, with memory only for the result.
// The comment at the top of yaml.go says why it exists, and how it works with the library.
type yamlReader struct {
	cursor
	builder treeBuilder

	stack      partStack
	valueCount int

	// validRuns lists, in order, the long runs of entries that have been read without
	// an error. The search for a syntax error can leave them out.
	validRuns []span

	// stoppedAt is the furthest offset at which the reader has met something unsupported.
	stoppedAt int

	// maxPieceBytes is the constant of that name. Tests lower it, so that short files reach every fallback.
	maxPieceBytes int
}

func newYAMLReader(text string, maxPieceBytes int) *yamlReader {
	// A carriage return alone also ends a line.
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	return &yamlReader{cursor: cursor{text: text, place: place{line: 1}}, maxPieceBytes: maxPieceBytes}
}

// readStream reads all the documents, and leaves out the empty ones.
func (r *yamlReader) readStream() ([]*Value, error) {
	var values []*Value
	for !r.atEnd() {
		r.builder.forgetAnchors(0)
		r.validRuns = r.validRuns[:0]
		start := r.checkpoint()

		v, err := r.readDocument()
		switch {
		case errors.Is(err, errUnsupported):
			more, err := r.rereadDocument(start)
			if err != nil {
				return nil, err
			}
			values = append(values, more...)
		case err != nil:
			return nil, err
		case v.kind != kindNull:
			values = append(values, &v)
		}
	}
	return values, nil
}

// readDocument reads one document, with its directives and markers.
func (r *yamlReader) readDocument() (Value, error) {
	r.skipBlankLines()
	hasDirective := r.skipDirective()
	if r.atMarker("---") {
		r.offset += len("---")
	} else if hasDirective {
		return Value{}, r.unsupported()
	}

	v, err := r.readBlockValue(parent{kind: kindNull, column: noColumn}, 0)
	if err != nil {
		return Value{}, err
	}

	if r.atMarker("...") {
		r.offset += len("...")
		return v, r.finishLine()
	}
	if r.column() != noColumn {
		return Value{}, r.unsupported()
	}
	return v, nil
}

// skipDirective skips a line that gives the version of YAML, and reports whether there was one.
func (r *yamlReader) skipDirective() bool {
	version := strings.TrimRight(r.restOfLine(), " ")
	isKnown := version == "%YAML 1.1" || version == "%YAML 1.2"
	if r.column() != 0 || !isKnown {
		return false
	}
	r.offset += len(version)
	r.skipBlankLines()
	return true
}

// unsupported records how far the reader has come, and returns errUnsupported.
func (r *yamlReader) unsupported() error {
	r.stoppedAt = max(r.stoppedAt, r.offset)
	return errUnsupported
}

// finishLine checks that nothing but a comment follows a value, and moves on to the next content.
func (r *yamlReader) finishLine() error {
	r.skipSpacesAndTabs()
	if !r.atLineEnd() {
		return r.unsupported()
	}
	r.skipBlankLines()
	return nil
}

// countValue applies the limits to a value that is about to be read.
func (r *yamlReader) countValue(depth int) error {
	r.builder.expandedBytes += bytesPerValue
	r.valueCount++
	switch {
	case depth > maxDepth:
		return tooDeep(r.line)
	case r.valueCount > maxValues:
		return tooManyValues(r.line)
	default:
		return nil
	}
}

// An openCollection is a list or an object that is being read.
type openCollection struct {
	kind  kind
	line  int
	from  int // Where its parts begin in the reader's stack.
	count int // How many of its entries have begun.

	first    int // The offset of its first entry.
	previous int // The offset of the entry before the current one.
}

func (r *yamlReader) open(k kind) openCollection {
	return openCollection{kind: k, line: r.line, from: len(r.stack)}
}

// beginEntry counts the entry that begins at the cursor.
func (r *yamlReader) beginEntry(c *openCollection) error {
	if c.count == maxItems {
		return tooManyItems(c.line)
	}
	if c.count == 0 {
		c.first = r.offset
	} else {
		// The previous entry is not included, because a mistake can depend on what is just before it.
		r.markValid(span{from: c.first, to: c.previous})
	}
	c.previous = r.offset
	c.count++
	return nil
}

// close takes the collection's parts off the stack, and returns it as a Value.
func (r *yamlReader) close(c *openCollection) (Value, error) {
	parts := r.stack.pop(c.from)
	if c.kind == kindList {
		return newCollection(kindList, parts, c.line), nil
	}
	if err := checkKeysDiffer(parts); err != nil {
		return Value{}, err
	}
	return newMergedObject(parts, c.line)
}

// checkKeysDiffer refuses an object that has a key twice, as the library does.
func checkKeysDiffer(parts []Value) error {
	if len(parts) <= 2 {
		return nil
	}
	firstLines := make(map[string]int32, len(parts)/2)
	for i := 0; i < len(parts); i += 2 {
		key := &parts[i]
		if key.text == "" || parts[i+1].kind == kindNull {
			continue // The library lets some of these pass, and Decode reports them.
		}
		if line, seen := firstLines[key.text]; seen {
			return key.errorf("this is not valid YAML: mapping key %q already defined at line %d", key.text, line)
		}
		firstLines[key.text] = key.line
	}
	return nil
}
