package document

import "errors"

// This file reads YAML's block style, in which indentation gives the structure.
// Each function leaves the cursor at the content that follows what it has read.

// A parent is the collection that a value is in. For a whole document, its kind is kindNull.
type parent struct {
	kind   kind
	column int // The column of its dashes or keys.

	hasMarkedKey bool // Whether the value's key is written as "? key".
}

// readBlockValue reads what follows a dash, a key's colon or the start of a document.
func (r *yamlReader) readBlockValue(in parent, depth int) (Value, error) {
	if err := r.countValue(depth); err != nil {
		return Value{}, err
	}

	beginsLine := r.offset == r.lineStart || r.text[r.offset-1] == ' '
	if in.kind == kindObject {
		r.skipSpacesAndTabs()
	}
	r.skipSpaces()
	props, err := r.readProperties()
	if err != nil {
		return Value{}, err
	}

	// A collection may begin on the line of a dash or of a marked key's colon, but not on
	// that of a key, a document's marker or a property.
	beginsDocument := beginsLine && in.kind == kindNull
	mayNest := (in.kind == kindList || in.hasMarkedKey || beginsDocument) && !props.given()
	if r.atLineEnd() || r.column() == noColumn {
		r.skipBlankLines()
		column := r.column()
		// A list that is the value of a key may have the same indentation as the key.
		isListUnderKey := column == in.column && in.kind == kindObject && r.atIndicator('-')
		// The library also takes what is directly below a lone dash for its item.
		isItemUnderDash := column == in.column && in.kind == kindList && !r.atIndicator('-')
		hasLateProperties := !props.given() && (r.peek(0) == '&' || r.peek(0) == '!')
		switch {
		case column > in.column && hasLateProperties:
			return r.readBlockValue(in, depth)
		case column > in.column || isListUnderKey || isItemUnderDash:
			mayNest = true
		default:
			return r.apply(props, newNull(props.line))
		}
	}

	if props.given() && r.peek(0) == '*' {
		return Value{}, r.unsupported()
	}
	v, err := r.readBlockContent(in, mayNest, depth)
	if err != nil {
		return Value{}, err
	}
	return r.apply(props, v)
}

// readBlockContent reads the value at the cursor. mayNest says whether a block collection may begin there.
func (r *yamlReader) readBlockContent(in parent, mayNest bool, depth int) (Value, error) {
	var v Value
	var err error
	switch next := r.peek(0); {
	case mayNest && r.atIndicator('-'):
		return r.readBlockCollection(kindList, depth)
	case mayNest && r.atIndicator('?'):
		return r.readBlockCollection(kindObject, depth)
	case next == '|' || next == '>':
		return r.readBlockScalar(in)
	case next == '[' || next == '{':
		v, err = r.readFlowCollection(flowOutsideBraces, depth)
	case next == '*':
		v, err = r.readAlias("")
	default:
		start := r.place
		v, err = r.readScalar(inBlock, in.column)
		if err == nil && mayNest && r.atIndicator(':') {
			r.builder.expandedBytes -= len(v.text) // It is about to be counted again, as a key.
			r.place = start
			return r.readBlockCollection(kindObject, depth)
		}
	}
	if err != nil {
		return Value{}, err
	}
	return v, r.finishLine()
}

// readBlockCollection reads the list or the object whose first entry is at the cursor.
func (r *yamlReader) readBlockCollection(k kind, depth int) (Value, error) {
	collection := r.open(k)
	self := parent{kind: k, column: r.column()}
	wantsDash := k == kindList
	for r.column() == self.column && r.atIndicator('-') == wantsDash {
		if err := r.beginEntry(&collection); err != nil {
			return Value{}, err
		}

		start := r.checkpoint()
		err := r.readBlockEntry(self, depth+1)
		if errors.Is(err, errUnsupported) {
			err = r.rereadEntry(start, self, depth)
		}
		if err != nil {
			return Value{}, err
		}
	}
	return r.close(&collection)
}

// readBlockEntry reads one item, or one key and its value, onto the stack.
func (r *yamlReader) readBlockEntry(in parent, depth int) error {
	if in.kind == kindObject {
		isMarked := r.skipKeyMark()
		key, err := r.readKey(inBlock)
		if err != nil {
			return err
		}
		if isMarked {
			r.skipBlankLines()
			if r.column() != in.column {
				return r.unsupported()
			}
			in.hasMarkedKey = true
		}
		if !r.atIndicator(':') {
			return r.unsupported()
		}
		r.stack = append(r.stack, key)
	}
	r.offset++ // The dash or the colon.

	v, err := r.readBlockValue(in, depth)
	if err != nil {
		return err
	}
	if r.column() > in.column {
		return r.unsupported()
	}
	r.stack = append(r.stack, v)
	return nil
}
