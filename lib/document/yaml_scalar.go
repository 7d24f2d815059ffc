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

	props, err := r.readProperties()
	if err != nil {
		return Value{}, err
	}
	key, err := r.readScalar(context, noColumn)
	if err != nil {
		return Value{}, err
	}
	if r.line != line {
		return Value{}, r.unsupported()
	}
	return r.apply(props, key)
}

// skipKeyMark skips the question mark that may come before a key, and reports whether there
// was one. It lets the colon be on a later line. Programs write a long key in that way.
func (r *yamlReader) skipKeyMark() bool {
	if r.peek(0) != '?' || r.peek(1) != ' ' {
		return false
	}
	r.offset++
	r.skipSpaces()
	return true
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
	quoted := rest[:measureQuoted(rest)]
	crossesDocuments := strings.Contains(quoted, "\n---") || strings.Contains(quoted, "\n...")
	if quoted == "" || crossesDocuments {
		return "", r.unsupported()
	}

	inside := quoted[1 : len(quoted)-1]
	if quoted[0] == '\'' {
		r.advance(len(quoted))
		return strings.ReplaceAll(foldLines(inside), "''", "'"), nil
	}

	text, ok := resolveEscapes(inside)
	if !ok {
		// The library would read the "\users" of a Windows path as some arbitrary character.
		if escape := findEscapeWithoutDigits(inside); escape != "" {
			return "", errorAt(r.line, "",
				"%s in double quotes must be followed by a character's code; use single quotes to keep a backslash", escape)
		}

		// The library's lexer resolves other escapes, and line breaks. It needs some text after the last one.
		tokens := lexer.Tokenize(quoted + "            ")
		if len(tokens) != 1 || tokens[0].Indicator != token.QuotedScalarIndicator {
			return "", r.unsupported()
		}
		text = tokens[0].Value
	}
	r.advance(len(quoted))
	return text, nil
}

// measureQuoted returns the length of the quoted scalar that text begins with, or 0 if it is never closed.
func measureQuoted(text string) int {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return 0
}

// resolveEscapes reads what is between double quotes, if it is one line and has only escapes that Go has too.
func resolveEscapes(text string) (resolved string, ok bool) {
	if strings.Contains(text, "\n") {
		return "", false
	}
	if !strings.Contains(text, `\`) {
		return text, true
	}

	var result strings.Builder
	for text != "" {
		isOctal := text[0] == '\\' && '0' <= text[1] && text[1] <= '7' // YAML has no such escape.
		char, _, rest, err := strconv.UnquoteChar(text, '"')
		if err != nil || isOctal {
			return "", false
		}
		result.WriteRune(char)
		text = rest
	}
	return result.String(), true
}

// findEscapeWithoutDigits returns the first \x, \u or \U that lacks its hexadecimal digits, or "".
func findEscapeWithoutDigits(text string) string {
	digitsAfter := map[byte]int{'x': 2, 'u': 4, 'U': 8}
	for {
		_, rest, found := strings.Cut(text, `\`)
		if !found {
			return ""
		}
		letter := rest[0]
		text = rest[1:]

		digits := len(text) - len(strings.TrimLeft(text, "0123456789abcdefABCDEF"))
		if digits < digitsAfter[letter] {
			return `\` + string(letter)
		}
	}
}

// foldLines joins the lines of a plain or single-quoted scalar. A line break stands for a
// space, unless empty lines follow it. Each of those stands for a line break.
func foldLines(text string) string {
	if !strings.Contains(text, "\n") {
		return text
	}

	var folded strings.Builder
	for {
		line, rest, found := strings.Cut(text, "\n")
		if !found {
			folded.WriteString(line)
			return folded.String()
		}
		text = strings.TrimLeft(rest, " \t\n")
		emptyLines := strings.Count(rest[:len(rest)-len(text)], "\n")
		folded.WriteString(strings.TrimRight(line, " \t"))
		folded.WriteString(foldedBreak(emptyLines))
	}
}

// foldedBreak returns what joins two lines of folded text that have the given number of empty lines between them.
func foldedBreak(emptyLines int) string {
	if emptyLines == 0 {
		return " "
	}
	return strings.Repeat("\n", emptyLines)
}

// readPlain reads a scalar that has no quotes.
func (r *yamlReader) readPlain(context scalarContext, column int) (string, error) {
	if !r.atPlainScalar() {
		return "", r.unsupported()
	}

	start := r.place
	for !r.endsPlainLine(context) || r.continuePlain(context, column) {
		r.offset++
	}

	// After a bracket that is never closed, the rest of a long list looks like one scalar.
	// The search for the mistake has to begin at its start.
	if context != inBlock && r.line != start.line && !r.endsFlowEntry() {
		r.place = start
		return "", r.unsupported()
	}

	text := strings.TrimRight(r.text[start.offset:r.offset], " \t")
	isBrokenKey := r.peek(0) == ':' && r.line != start.line
	// The library sees a merge key wherever a colon follows "<<".
	looksLikeMergeKey := r.peek(0) == ':' && strings.HasSuffix(text, "<<")
	if isBrokenKey || looksLikeMergeKey {
		return "", r.unsupported()
	}
	return foldLines(text), nil
}

// atPlainScalar reports whether a scalar with no quotes can begin at the cursor.
func (r *yamlReader) atPlainScalar() bool {
	switch r.peek(0) {
	case endOfText, '\n', '\t', '#', ':', ',', '[', ']', '{', '}', '&', '*', '!', '|', '>', '@', '`':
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

// continuePlain moves to where the plain scalar before the cursor goes on in a later line. It reports whether it does.
func (r *yamlReader) continuePlain(context scalarContext, column int) bool {
	if r.peek(0) != '\n' {
		return false
	}
	end := r.place
	for r.peek(0) == '\n' {
		r.nextLine()
		r.skipSpaces()
	}
	if r.column() <= column || r.peek(0) == '#' || r.peek(0) == '\t' || r.endsPlainLine(context) {
		r.place = end
		return false
	}
	return true
}

func (r *yamlReader) endsPlainLine(context scalarContext) bool {
	switch r.peek(0) {
	case '\n', endOfText:
		return true
	case '#':
		return r.text[r.offset-1] == ' ' || r.text[r.offset-1] == '\t'
	case ':':
		return r.atIndicator(':') || (context == keyInBraces && r.peek(1) != '/')
	case ',', '[', ']', '{', '}':
		return context != inBlock
	default:
		return false
	}
}
