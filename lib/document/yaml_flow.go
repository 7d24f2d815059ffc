package document

import "errors"

// This file reads YAML's flow style, in which brackets and braces give the structure.

// readFlowCollection reads from an opening bracket or brace to its closing one.
func (r *yamlReader) readFlowCollection(around scalarContext, depth int) (Value, error) {
	collection := r.open(kindList)
	closer := byte(']')
	context := itemInBraces
	switch {
	case r.peek(0) == '{':
		collection.kind = kindObject
		closer = '}'
		context = keyInBraces
	case around == flowOutsideBraces:
		context = flowOutsideBraces
	}

	r.offset++
	r.skipFlowSpace()
	for r.peek(0) != closer {
		if err := r.beginEntry(&collection); err != nil {
			return Value{}, err
		}

		start := r.checkpoint()
		err := r.readFlowEntry(context, depth+1)
		if errors.Is(err, errUnsupported) {
			err = r.rereadFlowEntry(start, context, depth)
		}
		if err != nil {
			return Value{}, err
		}

		if r.peek(0) == ',' {
			r.offset++
			r.skipFlowSpace()
		} else if r.peek(0) != closer {
			return Value{}, r.unsupported()
		}
	}
	r.offset++
	return r.close(&collection)
}

// readFlowEntry reads one item, or one key and its value, up to the comma or bracket after it.
func (r *yamlReader) readFlowEntry(context scalarContext, depth int) error {
	var err error
	if context == keyInBraces {
		err = r.readFlowMember(keyInBraces, valueInBraces, depth)
	} else {
		err = r.readFlowItem(context, depth)
	}
	if err != nil {
		return err
	}

	r.skipFlowSpace()
	if !r.endsFlowEntry() {
		return r.unsupported()
	}
	return nil
}

// endsFlowEntry reports whether the next content is a comma, or a closing bracket or brace.
func (c *cursor) endsFlowEntry() bool {
	ahead := *c
	ahead.skipFlowSpace()
	next := ahead.peek(0)
	return next == ',' || next == ']' || next == '}'
}

// readFlowItem reads one item of a list onto the stack.
func (r *yamlReader) readFlowItem(context scalarContext, depth int) error {
	start := r.checkpoint()
	v, err := r.readFlowValue(context, depth)
	if err != nil {
		return err
	}

	// An object with one member needs no braces, as in [command: ls].
	if context == flowOutsideBraces && r.atIndicator(':') {
		r.restore(start)
		v, err = r.readBracelessPair(depth)
		if err != nil {
			return err
		}
	}
	r.stack = append(r.stack, v)
	return nil
}

func (r *yamlReader) readBracelessPair(depth int) (Value, error) {
	if err := r.countValue(depth); err != nil {
		return Value{}, err
	}
	pair := r.open(kindObject)
	if err := r.readFlowMember(flowOutsideBraces, flowOutsideBraces, depth+1); err != nil {
		return Value{}, err
	}
	return r.close(&pair)
}

// readFlowMember reads one key and its value onto the stack.
func (r *yamlReader) readFlowMember(keyContext, valueContext scalarContext, depth int) error {
	isMarked := r.skipKeyMark()
	key, err := r.readKey(keyContext)
	if err != nil {
		return err
	}
	if isMarked {
		r.skipFlowSpace()
	}

	hasColon := r.peek(0) == ':' && r.peek(1) != '/'
	if hasColon {
		r.offset++
	}
	r.skipSpacesAndTabs()
	if r.peek(0) == '#' {
		// After a comment, the library ends a scalar at a colon, just as it ends a key.
		valueContext = keyContext
	}
	r.skipFlowSpace()

	value := newNull(int(key.line))
	switch {
	case keyContext == keyInBraces && (r.peek(0) == ',' || r.peek(0) == '}'):
		err = r.countValue(depth)
	case hasColon:
		value, err = r.readFlowValue(valueContext, depth)
	default:
		err = r.unsupported()
	}
	r.stack = append(r.stack, key, value)
	return err
}

func (r *yamlReader) readFlowValue(context scalarContext, depth int) (Value, error) {
	if err := r.countValue(depth); err != nil {
		return Value{}, err
	}
	props, err := r.readProperties()
	if err != nil {
		return Value{}, err
	}
	r.skipFlowSpace()

	var v Value
	switch next := r.peek(0); {
	case next == '[' || next == '{':
		v, err = r.readFlowCollection(context, depth)
	case next == '*' && !props.given():
		v, err = r.readAlias(",]}")
	case props.given() && context != flowOutsideBraces:
		// After a property, the library ends a scalar at a colon, just as it ends a key.
		v, err = r.readScalar(keyInBraces, noColumn)
	default:
		v, err = r.readScalar(context, noColumn)
	}
	if err != nil {
		return Value{}, err
	}
	return r.apply(props, v)
}

// skipFlowSpace skips white space and comments. Indentation means nothing between brackets.
func (c *cursor) skipFlowSpace() {
	c.skipSpacesAndTabs()
	for c.atLineEnd() && !c.atEnd() {
		c.nextLine()
		c.skipSpacesAndTabs()
	}
}
