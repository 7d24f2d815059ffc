package document

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// This file gives the library what a yamlReader does not support. A piece is a part of
// the text that the library parses alone. These are tried in order, smallest first:
//
//  1. The innermost entry of a collection, and if that fails the entries around it.
//  2. The document, if it is short.
//  3. An excerpt without the entries that were valid. It serves only to find a syntax error: see yaml_excerpt.go.
//  4. All the rest of the file.

// A checkpoint is the state of a reader, to which it can go back.
type checkpoint struct {
	place
	stackSize, valueCount, anchorCount, expandedBytes int
}

func (r *yamlReader) checkpoint() checkpoint {
	return checkpoint{
		place:         r.place,
		stackSize:     len(r.stack),
		valueCount:    r.valueCount,
		anchorCount:   len(r.builder.anchors),
		expandedBytes: r.builder.expandedBytes,
	}
}

func (r *yamlReader) restore(c checkpoint) {
	r.place = c.place
	r.stack = r.stack[:c.stackSize]
	r.valueCount = c.valueCount
	r.builder.forgetAnchors(c.anchorCount)
	r.builder.expandedBytes = c.expandedBytes
}

// sentinel is an extra entry at the end of a piece. If the library finds it as the second of
// two entries, the piece was cut in the right place. No file can contain it, because of its NUL.
const sentinel = "end\x00"

// These are the values of the parameter hasSentinel.
const (
	withSentinel    = true
	withoutSentinel = false
)

// rereadEntry has the library read the entry of a block collection that begins at start.
// It returns errUnsupported if the entry is too long, or makes no sense alone.
func (r *yamlReader) rereadEntry(start checkpoint, in parent, depth int) error {
	r.restore(start)
	if r.peek(0) == '\t' {
		return errUnsupported
	}
	r.skipEntry(in)
	if r.offset-start.offset > r.maxPieceBytes {
		return errUnsupported
	}

	indent := strings.Repeat(" ", in.column)
	var err error
	if r.atEnd() {
		// With a sentinel, a block scalar could gain a line break that the file does not have.
		err = r.pushFirstEntry(parsePiece(indent+r.text[start.offset:], start.line), in.kind, withoutSentinel, depth)
	} else {
		piece := indent + r.text[start.offset:r.lineStart] + indent + sentinelEntry(in.kind)
		err = r.pushFirstEntry(parsePiece(piece, start.line), in.kind, withSentinel, depth)
	}
	if err != nil {
		return err
	}

	// To the library, whatever is directly below a lone dash is its item.
	isLoneDash := in.kind == kindList && r.stack[len(r.stack)-1].kind == kindNull
	if isLoneDash && r.column() == in.column && !r.atIndicator('-') {
		return errUnsupported
	}
	return nil
}

// rereadFlowEntry is rereadEntry for a flow collection. It finds the end of the entry by
// trying the next few commas and closing brackets after the place where the reader stopped.
func (r *yamlReader) rereadFlowEntry(start checkpoint, context scalarContext, depth int) error {
	const maxTries = 8
	reached := r.place
	limit := min(start.offset+r.maxPieceBytes, len(r.text))
	end := min(r.offset, limit)
	for range maxTries {
		distance := strings.IndexAny(r.text[end:limit], ",]}")
		if distance < 0 {
			break
		}
		end += distance

		r.restore(start)
		err := r.pushFlowEntry(r.text[start.offset:end], context, depth)
		if !errors.Is(err, errUnsupported) {
			r.advance(end - start.offset)
			return err
		}
		end++
	}
	r.place = reached
	return errUnsupported
}

// pushFlowEntry has the library read an entry within brackets like those that it has in the file.
func (r *yamlReader) pushFlowEntry(entry string, context scalarContext, depth int) error {
	// Whether the library keeps a tab depends on the columns of what comes before the entry.
	if strings.Contains(entry, "\t") {
		return errUnsupported
	}

	switch context {
	case keyInBraces:
		return r.pushFirstEntry(parsePiece(" {"+entry+", "+sentinel+": x}", r.line), kindObject, withSentinel, depth)
	case itemInBraces:
		braces, ok := parsePiece(" {k: ["+entry+", "+sentinel+"]}", r.line).(*ast.MappingNode)
		if !ok || len(braces.Values) != 1 {
			return errUnsupported
		}
		return r.pushFirstEntry(braces.Values[0].Value, kindList, withSentinel, depth)
	default:
		return r.pushFirstEntry(parsePiece(" ["+entry+", "+sentinel+"]", r.line), kindList, withSentinel, depth)
	}
}

// parsePiece returns the library's node for a piece, or nil unless the piece is one valid document.
func parsePiece(piece string, firstLine int) ast.Node {
	bodies, err := parseWithLibrary(piece, firstLine)
	if err != nil || len(bodies) != 1 {
		return nil
	}
	return bodies[0]
}

func sentinelEntry(k kind) string {
	if k == kindList {
		return "- " + sentinel + "\n"
	}
	return sentinel + ": x\n"
}

// skipEntry moves from the start of an entry to the first content that is no part of it.
func (r *yamlReader) skipEntry(in parent) {
	for {
		r.nextLine()
		r.skipBlankLines()
		continuesMember := in.kind == kindObject && (r.atIndicator('-') || r.atIndicator(':'))
		beginsNextEntry := r.column() == in.column && !continuesMember
		if r.column() < in.column || beginsNextEntry {
			return
		}
	}
}

// pushFirstEntry puts the first entry of a piece on the stack. The piece must be a collection of
// the given kind, with no other entry but the sentinel.
func (r *yamlReader) pushFirstEntry(piece ast.Node, k kind, hasSentinel bool, depth int) error {
	wantEntries := 1
	if hasSentinel {
		wantEntries = 2
	}
	endsAsExpected := func(last ast.Node) bool {
		isSentinel := last.GetToken().Value == sentinel
		return isSentinel == hasSentinel
	}

	r.valueCount++
	switch n := piece.(type) {
	case *ast.SequenceNode:
		if k == kindList && len(n.Values) == wantEntries && endsAsExpected(n.Values[wantEntries-1]) {
			list, err := r.builder.buildList(n.Values[:1], r.line, depth)
			r.stack = append(r.stack, list.items()...)
			return err
		}
	case *ast.MappingNode:
		// Only the last entry of a file has no sentinel. Braces there are no entry, but a mistake.
		isEntry := k == kindObject && (hasSentinel || !n.IsFlowStyle)
		if isEntry && len(n.Values) == wantEntries && endsAsExpected(n.Values[wantEntries-1].Key) {
			key, value, err := r.builder.buildMember(n.Values[0], depth+1)
			r.stack = append(r.stack, key, value)
			return err
		}
	}
	return errUnsupported
}

// rereadDocument has the library read the document that begins at start, or else the rest of the file.
func (r *yamlReader) rereadDocument(start checkpoint) ([]*Value, error) {
	r.restore(start)
	r.skipBlankLines()
	r.nextLine()
	for !r.atEnd() && !r.atMarker("---") {
		r.nextLine()
	}
	if r.offset-start.offset <= r.maxPieceBytes {
		// The next marker is included, so that the library ends the document as it would in the file.
		piece := r.text[start.lineStart:min(r.offset+len("---"), len(r.text))]
		if bodies, err := parseWithLibrary(piece, start.line); err == nil {
			return r.builder.buildDocuments(bodies)
		}
	}

	r.restore(start)
	if err := r.findSyntaxError(); err != nil {
		return nil, err
	}
	r.offset = len(r.text)
	return r.builder.buildStream(r.text[start.lineStart:], start.line)
}
