package document

import (
	"errors"
	"strings"
)

// errUnusual means that a [yamlReader] has met something that it leaves to the library.
var errUnusual = errors.New("unusual YAML")

// A yamlReader reads a large YAML stream in one pass, with memory only for the result.
// Neither goccy/go-yaml nor go.yaml.in/yaml can: each builds its own tree of a whole document first.
//
// The reader knows only the usual ways to write YAML, and never decides that syntax is
// wrong. At anything else it returns errUnusual, and the entry that it was reading goes
// to the library: see yaml_pieces.go. So a file means the same whatever its size, apart
// from a few rare forms that the library misreads or wrongly refuses. A test compares
// the two on random files.
type yamlReader struct {
	cursor
	builder treeBuilder

	stack      partStack
	valueCount int

	// understood lists, in order, the long runs of entries that have been read without trouble.
	understood []span

	// stuckAt is the furthest offset at which the reader has met something unusual.
	stuckAt int

	// blockScalarLine is the line of the last | or > that the reader has met.
	blockScalarLine int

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
		r.understood = r.understood[:0]
		start := r.checkpoint()

		v, err := r.readDocument()
		switch {
		case errors.Is(err, errUnusual):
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
		return Value{}, r.unusual()
	}

	v, err := r.readBlockValue(parent{kind: kindNull, column: outside}, 0)
	if err != nil {
		return Value{}, err
	}

	if r.atMarker("...") {
		r.offset += len("...")
		return v, r.finishLine()
	}
	if r.column() != outside {
		return Value{}, r.unusual()
	}
	return v, nil
}

// skipDirective skips a line that gives the version of YAML, and reports whether there was one.
func (r *yamlReader) skipDirective() bool {
	version := strings.TrimRight(r.restOfLine(), " ")
	if r.column() != 0 || version != "%YAML 1.1" && version != "%YAML 1.2" {
		return false
	}
	r.offset += len(version)
	r.skipBlankLines()
	return true
}

// unusual records how far the reader has come, and returns errUnusual.
func (r *yamlReader) unusual() error {
	r.stuckAt = max(r.stuckAt, r.offset)
	return errUnusual
}

// finishLine checks that nothing but a comment follows a value, and moves on to the next content.
func (r *yamlReader) finishLine() error {
	r.skipSpacesAndTabs()
	if !r.atLineEnd() {
		return r.unusual()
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
	count int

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
		r.markUnderstood(span{from: c.first, to: c.previous})
	}
	c.previous = r.offset
	c.count++
	return nil
}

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

// Properties are the anchor and the tag that may come before a value.
type properties struct {
	anchor, tag string
	line        int
	bytesBefore int // The expanded size of the stream before the value.
}

func (p properties) given() bool { return p.anchor != "" || p.tag != "" }

// readProperties reads any properties, and the spaces after them.
func (r *yamlReader) readProperties() (properties, error) {
	p := properties{line: r.line, bytesBefore: r.builder.expandedBytes}
	for {
		var name string
		switch {
		case r.peek(0) == '&' && p.anchor == "":
			p.anchor = r.readName()
			name = p.anchor
		case r.peek(0) == '!' && p.tag == "":
			start := r.offset
			if r.peek(1) == '!' {
				r.offset++
			}
			name = r.readName()
			p.tag = r.text[start:r.offset]
		default:
			return p, nil
		}

		if name == "" || !isSpaceOrEnd(r.peek(0)) {
			return p, r.unusual()
		}
		r.skipSpaces()
	}
}

// apply gives a value the properties that came before it.
func (r *yamlReader) apply(p properties, v Value) (Value, error) {
	if !p.given() {
		return v, nil
	}
	if v.kind == kindNull || v.kind == kindScalar && int(v.line) != p.line || !tagSuits(p.tag, v.kind) {
		return Value{}, r.unusual()
	}
	if p.anchor != "" {
		r.builder.defineAnchor(p.anchor, v, r.builder.expandedBytes-p.bytesBefore)
	}
	return v, nil
}

// tagSuits reports whether a tag can simply be ignored on a value of the given kind.
func tagSuits(tag string, k kind) bool {
	switch tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!binary", "!!timestamp":
		return k == kindScalar
	case "!!seq":
		return k == kindList
	case "!!map":
		return k == kindObject
	default:
		return !strings.HasPrefix(tag, "!!")
	}
}

// readAlias reads an alias. One of the characters in enders, or else a space, must follow it.
func (r *yamlReader) readAlias(enders string) (Value, error) {
	name := r.readName()
	next := r.peek(0)
	if name == "" || !isSpaceOrEnd(next) && strings.IndexByte(enders, next) < 0 {
		return Value{}, r.unusual()
	}
	return r.builder.resolveAlias(name, r.line)
}
