package document

import "strings"

// This file reads anchors (&name), tags (!name) and aliases (*name).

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
			for !isSpaceOrEnd(r.peek(0)) && strings.IndexByte("\t,[]{}", r.peek(0)) < 0 {
				r.offset++
			}
			p.tag = r.text[start:r.offset]
			name = p.tag
		default:
			return p, nil
		}

		if name == "" || !isSpaceOrEnd(r.peek(0)) {
			return p, r.unsupported()
		}
		r.skipSpaces()
	}
}

// apply gives a value the properties that came before it.
func (r *yamlReader) apply(p properties, v Value) (Value, error) {
	if !p.given() {
		return v, nil
	}
	isScalarOnLaterLine := v.kind == kindScalar && int(v.line) != p.line
	if v.kind == kindNull || isScalarOnLaterLine || !tagSuits(p.tag, v.kind) {
		return Value{}, r.unsupported()
	}
	if p.anchor != "" {
		r.builder.defineAnchor(p.anchor, v, r.builder.expandedBytes-p.bytesBefore)
	}
	return v, nil
}

// tagSuits reports whether a tag can simply be ignored on a value of the given kind.
func tagSuits(tag string, k kind) bool {
	switch tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!binary", "!!timestamp", "!!null":
		return k == kindScalar
	case "!!seq", "!!omap":
		return k == kindList
	case "!!map", "!!set":
		return k == kindObject
	default:
		return tag != "!!merge"
	}
}

// readAlias reads an alias. One of the characters in terminators, or else a space, must follow it.
func (r *yamlReader) readAlias(terminators string) (Value, error) {
	name := r.readName()
	next := r.peek(0)
	isTerminated := isSpaceOrEnd(next) || strings.IndexByte(terminators, next) >= 0
	if name == "" || !isTerminated {
		return Value{}, r.unsupported()
	}
	return r.builder.resolveAlias(name, r.line)
}
