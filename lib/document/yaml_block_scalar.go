package document

import "strings"

// This file reads block scalars: the lines of text that follow | or >.

// A blockHeader is the line that begins a block scalar, such as "|", ">-" or "|2+".
type blockHeader struct {
	isFolded bool
	ending   byte // '-' drops the line breaks at the end, and '+' keeps them all. With 0, one is kept.
	indent   int  // The column of the text, or 0 if its first line decides that.
}

func (r *yamlReader) readBlockHeader(in parent) (blockHeader, error) {
	h := blockHeader{isFolded: r.peek(0) == '>'}
	for r.offset++; !isSpaceOrEnd(r.peek(0)); r.offset++ {
		switch next := r.peek(0); {
		case (next == '-' || next == '+') && h.ending == 0:
			h.ending = next
		case '1' <= next && next <= '9' && h.indent == 0:
			h.indent = in.column + int(next-'0')
		default:
			return h, r.unsupported()
		}
	}
	r.skipSpacesAndTabs()
	if !r.atLineEnd() || in.kind == kindNull {
		return h, r.unsupported()
	}
	r.nextLine()
	return h, nil
}

// readBlockScalar reads | or >, and the indented lines that follow it.
func (r *yamlReader) readBlockScalar(in parent) (Value, error) {
	line := r.line
	header, err := r.readBlockHeader(in)
	if err != nil {
		return Value{}, err
	}

	text, breaks := r.readIndentedLines(header, in)
	switch {
	case header.ending == '-' || breaks == 0:
		text = strings.TrimRight(text, " ") // As the library does. Programs quote text that ends in a space.
	case header.ending == '+':
		text += strings.Repeat("\n", breaks)
	case text != "":
		text += "\n"
	}
	r.skipBlankLines()
	return r.builder.buildScalar(text, line), nil
}

// readIndentedLines joins the lines of a block scalar. It leaves out the line breaks at the end, and counts them.
func (r *yamlReader) readIndentedLines(h blockHeader, in parent) (joined string, breaks int) {
	var text strings.Builder
	previousFolds := false
	for ; !r.atEnd(); r.nextLine() {
		line := r.restOfLine()
		spaces := len(line) - len(strings.TrimLeft(line, " "))
		if h.indent == 0 && spaces < len(line) {
			h.indent = max(spaces, in.column+1)
		}
		if spaces < min(h.indent, len(line)) {
			break
		}

		if h.indent > 0 && len(line) > h.indent {
			content := line[h.indent:]
			folds := h.isFolded && content[0] != ' ' && content[0] != '\t'
			if folds && previousFolds {
				text.WriteString(foldedBreak(breaks - 1))
			} else {
				text.WriteString(strings.Repeat("\n", breaks))
			}
			text.WriteString(content)
			previousFolds = folds
			breaks = 0
		}
		if r.peek(len(line)) == '\n' {
			breaks++
		}
	}
	return text.String(), breaks
}
