package document

import (
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// A scalarContext is where a scalar is. It decides which characters end one that has no quotes.
type scalarContext int

const (
	inBlock           scalarContext = iota // Within no brackets or braces.
	flowOutsideBraces                      // Within brackets, but no braces.
	keyInBraces                            // Here the library ends the scalar at a colon, even with no space after it.
	valueInBraces                          // After a key's colon.
	itemInBraces                           // An item of a list that is somewhere within braces: see isWordSplitAtColon.
)

// readKey reads the key of an object, and the spaces after it.
func (r *yamlReader) readKey(context scalarContext) (Value, error) {
	r.builder.expandedBytes += bytesPerValue
	line := r.line
	if strings.HasPrefix(r.text[r.offset:], "<<:") && isSpaceOrEnd(r.peek(3)) && r.peek(3) != endOfText {
		r.offset += len("<<")
		return Value{kind: kindMergeKey, text: "<<", line: int32(line)}, nil
	}

	key, err := r.readScalar(context, noColumn)
	if err == nil && r.line != line {
		return Value{}, r.unsupported()
	}
	return key, err
}

// readScalar reads a plain or quoted scalar, and the spaces after it. Any further lines
// of a plain one must be indented beyond the given column.
func (r *yamlReader) readScalar(context scalarContext, column int) (Value, error) {
	line := r.line
	isQuoted := r.peek(0) == '"' || r.peek(0) == '\''

	var text string
	var err error
	switch {
	case isQuoted:
		text, err = r.readQuoted()
	case strings.HasPrefix(r.text[r.offset:], "<<: "), strings.HasPrefix(r.text[r.offset:], "<<:\n"):
		// This is a merge key. The caller sees the colon, and reads it again with readKey.
		r.offset += len("<<")
	default:
		text, err = r.readPlain(context, column)
	}
	if err != nil {
		return Value{}, err
	}

	r.skipSpaces()
	if !isQuoted && isNullWord(text) {
		return newNull(line), nil
	}
	return r.builder.buildScalar(text, line), nil
}

func isNullWord(text string) bool {
	return text == "~" || text == "null" || text == "Null" || text == "NULL"
}

func (r *yamlReader) readQuoted() (string, error) {
	rest := r.text[r.offset:]
	length, isSimple := measureQuoted(rest)
	if length == 0 {
		return "", r.unsupported()
	}
	quoted := rest[:length]
	if isSimple {
		r.offset += length
		if quoted[0] == '"' {
			return strconv.Unquote(quoted)
		}
		return strings.ReplaceAll(quoted[1:length-1], "''", "'"), nil
	}

	// The library's lexer resolves other escapes and line breaks. The spaces stand for
	// the text that follows, which a malformed escape would run into.
	tokens := lexer.Tokenize(quoted + "            ")
	if len(tokens) != 1 || tokens[0].Indicator != token.QuotedScalarIndicator {
		return "", r.unsupported()
	}
	r.advance(length)
	return tokens[0].Value, nil
}

// measureQuoted returns the length of the quoted scalar that text begins with, or 0 if it is
// never closed. The scalar is simple if it has one line, and no escape that Go would read otherwise.
func measureQuoted(text string) (length int, isSimple bool) {
	quote := text[0]
	isSimple = true
	for i := 1; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\' && i+1 < len(text):
			i++
			isSimple = isSimple && strings.IndexByte(`nrt"\`, text[i]) >= 0
		case quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return i + 1, isSimple
		case text[i] == '\n':
			isSimple = false
		}
	}
	return 0, false
}

// readPlain reads a scalar that has no quotes. A line break within it stands for a space.
func (r *yamlReader) readPlain(context scalarContext, column int) (string, error) {
	if !r.atPlainScalar() {
		return "", r.unsupported()
	}
	first, err := r.readPlainLine(context)
	if err != nil || !r.continuesPlain(context, column) {
		return first, err
	}

	var text strings.Builder
	text.WriteString(first)
	for more := true; more; more = r.continuesPlain(context, column) {
		r.nextLine()
		r.skipSpaces()
		if next := r.peek(0); next == '-' || next == '\n' {
			return "", r.unsupported()
		}
		line, err := r.readPlainLine(context)
		if err != nil {
			return "", err
		}
		text.WriteString(" ")
		text.WriteString(line)
	}

	librarySplitsIt := context == itemInBraces && strings.Contains(text.String(), ":")
	if r.peek(0) == ':' || librarySplitsIt {
		return "", r.unsupported()
	}
	return text.String(), nil
}

// atPlainScalar reports whether a scalar with no quotes can begin at the cursor.
func (r *yamlReader) atPlainScalar() bool {
	switch r.peek(0) {
	case endOfText, '\t', ':', ',', '[', ']', '{', '}', '&', '*', '!', '|', '>', '@', '`':
		return false
	case '-', '?':
		return !r.atIndicator(r.peek(0)) && r.column() != noColumn
	case '.':
		return r.column() != noColumn
	case '%':
		return r.text[r.lineStart] == ' ' // On a line with no indentation, it begins a directive.
	default:
		return true
	}
}

// continuesPlain reports whether the plain scalar before the cursor goes on in a later line.
func (r *yamlReader) continuesPlain(context scalarContext, column int) bool {
	if r.peek(0) != '\n' {
		return false
	}
	ahead := r.cursor
	for ahead.peek(0) == '\n' {
		ahead.nextLine()
		ahead.skipSpaces()
	}
	next := ahead.peek(0)
	endsFlowItem := context != inBlock && (next == ',' || next == ']' || next == '}' || next == '\t')
	return next != '#' && !endsFlowItem && ahead.column() > column
}

// readPlainLine reads as much of a plain scalar as is on the current line.
func (r *yamlReader) readPlainLine(context scalarContext) (string, error) {
	start := r.offset
	for !r.endsPlainLine(context) {
		// The library drops some tabs, and sees a merge key wherever a colon follows "<<".
		next := r.peek(0)
		looksLikeMergeKey := next == '<' && r.peek(1) == '<' && r.colonFollowsSpaces(2)
		if next == '\t' || looksLikeMergeKey {
			return "", r.unsupported()
		}
		r.offset++
	}

	text := strings.TrimRight(r.text[start:r.offset], " ")
	if context == itemInBraces && !isOneWordInBraces(text) {
		return "", r.unsupported()
	}
	return text, nil
}

// colonFollowsSpaces reports whether the text that is a distance ahead is a colon, after any spaces.
func (r *yamlReader) colonFollowsSpaces(distance int) bool {
	return strings.HasPrefix(strings.TrimLeft(r.text[r.offset+distance:], " "), ":")
}

func (r *yamlReader) endsPlainLine(context scalarContext) bool {
	switch r.peek(0) {
	case '\n', endOfText:
		return true
	case '#':
		return r.text[r.offset-1] == ' '
	case ':':
		return r.atIndicator(':') || (context == keyInBraces && r.peek(1) != '/')
	case ',', '[', ']', '{', '}':
		return context != inBlock
	default:
		return false
	}
}

// isOneWordInBraces reports whether an item comes out whole if it is split at its first colon and joined again.
func isOneWordInBraces(text string) bool {
	for i := 1; i < len(text); i++ {
		left, right := text[:i], text[i+1:]
		if text[i] == ':' && !strings.HasPrefix(right, "/") {
			return right != "" && isWordByte(right[0]) && text[i-1] != ' ' && !isNullWord(left) && !isNullWord(right)
		}
	}
	return true
}

// readBlockScalar reads the indented lines that follow | or >, with or without a minus.
func (r *yamlReader) readBlockScalar(in parent) (Value, error) {
	line := r.line
	r.blockScalarLine = line
	header := strings.TrimRight(r.restOfLine(), " ")
	isFolded := header[0] == '>'
	dropsLastBreak := header[1:] == "-"
	r.nextLine()
	r.skipSpaces()
	indent := r.column()
	hasRareHeader := len(header) > 1 && !dropsLastBreak // Such as |+ or |2.
	beginsWithText := indent > in.column && r.peek(0) != '\n'
	if hasRareHeader || !beginsWithText || in.kind == kindNull {
		return Value{}, r.unsupported()
	}

	text, err := r.readIndentedLines(indent, isFolded)
	if err != nil || strings.HasSuffix(text, " ") {
		return Value{}, r.unsupported()
	}
	if !dropsLastBreak {
		text += "\n"
	}
	r.skipBlankLines()
	return r.builder.buildScalar(text, line), nil
}

// readIndentedLines joins the lines of a block scalar, and leaves out the line breaks at its end.
func (r *yamlReader) readIndentedLines(indent int, isFolded bool) (string, error) {
	var text strings.Builder
	breaks := 0
	for r.peek(0) == '\n' || r.column() >= indent {
		rest := r.restOfLine()
		isLastOfFile := r.offset+len(rest) == len(r.text)
		isIndentedFurther := r.column() > indent
		isOddlyFolded := isFolded && rest != "" && (isIndentedFurther || breaks > 1 || r.peek(0) == '\t')
		isOnlySpaces := rest == "" && isIndentedFurther
		beginsWithTab := r.peek(0) == '\t' && text.Len() == 0
		if isLastOfFile || isOddlyFolded || isOnlySpaces || beginsWithTab {
			return "", errUnsupported
		}

		if rest != "" {
			if isFolded {
				text.WriteString(strings.Repeat(" ", breaks))
			} else {
				text.WriteString(strings.Repeat("\n", breaks))
			}
			text.WriteString(r.text[r.lineStart+indent : r.offset+len(rest)])
			breaks = 0
		}
		breaks++
		r.nextLine()
		r.skipSpaces()
	}
	if r.atEnd() && r.offset > r.lineStart {
		return "", errUnsupported
	}
	return text.String(), nil
}
