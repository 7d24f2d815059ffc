package document

import (
	"bytes"
	"errors"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const maxYAMLBytes = 16 << 20

// ParseYAML parses a YAML stream into its documents, and leaves out the empty ones. It
// supports anchors, aliases and merge keys (<<), and ignores tags. The text may be UTF-8,
// or UTF-16 with a byte-order mark, and up to 16MiB long. Any error is an [*Error].
func ParseYAML(data []byte) ([]*Value, error) {
	text, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	if err := checkSpaceAfterColons(text); err != nil {
		return nil, err
	}

	tokens, err := tokenize(strings.ReplaceAll(string(text), "\r\n", "\n"))
	if err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, explainYAMLError(err)
	}

	var values []*Value
	var builder treeBuilder
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		v, err := builder.buildDocument(doc.Body)
		if err != nil {
			return nil, err
		}
		if v.kind != kindNull {
			values = append(values, v)
		}
	}
	return values, nil
}

// checkSpaceAfterColons refuses a no-break space after a colon, which text copied from a
// web page often has. YAML does not count it as a space, so "env: {A: b}" would be valid
// and set a variable named "A: b" to nothing.
func checkSpaceAfterColons(text []byte) error {
	before, _, found := bytes.Cut(text, []byte(":\u00a0"))
	if !found {
		return nil
	}
	return &Error{
		Line:    1 + bytes.Count(before, []byte("\n")),
		Problem: `a no-break space follows a colon; type a plain space there, or write \u00a0 within double quotes`,
	}
}

// tokenize splits YAML into tokens, and refuses text that would exhaust memory.
//
// The parser's memory grows with the square of the nesting depth, so the depth must be
// checked before it runs. Even the tokens are far larger than their text. So tokenize
// checks a short prefix first and then longer ones, and a file of a million "[" is
// refused before most of it has been read.
func tokenize(text string) (token.Tokens, error) {
	const firstPrefixBytes = 64 << 10
	const growth = 16

	if len(text) > maxYAMLBytes {
		return nil, Errorf("", "this is over %dMiB of YAML; split it, or write it as JSON", maxYAMLBytes>>20)
	}
	for length := firstPrefixBytes; ; length *= growth {
		tokens := lexer.Tokenize(text[:min(length, len(text))])
		if err := checkNesting(tokens); err != nil {
			return nil, err
		}
		if length >= len(text) {
			return tokens, nil
		}
	}
}

// checkNesting refuses deep nesting of the kinds that cost only a byte or two for each
// level: brackets, and indicators that follow each other on one line, as in "- - - x".
// Nesting by indentation takes a lot of text, so maxYAMLBytes limits it. The check is
// generous, and treeBuilder applies the exact limit afterwards.
func checkNesting(tokens token.Tokens) error {
	// Each level can have an anchor and a tag as well as its own indicator.
	const maxIndicators = 3 * maxDepth

	var openBrackets, indicators, line int
	for _, t := range tokens {
		if t.Position.Line != line {
			line = t.Position.Line
			indicators = 0
		}

		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			openBrackets++
			indicators = 0
		case token.SequenceEndType, token.MappingEndType:
			openBrackets = max(0, openBrackets-1)
		case token.CollectEntryType: // A comma starts a new item.
			indicators = 0
		case token.SequenceEntryType, token.MappingKeyType, token.MappingValueType, token.AnchorType, token.TagType:
			indicators++
		default:
			// Scalars and comments do not nest.
		}

		if openBrackets > maxDepth+1 || indicators > maxIndicators {
			return tooDeep(line)
		}
	}
	return nil
}

// explainYAMLError turns an error from the parser into an Error, with a line if it has one.
func explainYAMLError(err error) *Error {
	syntaxErr, ok := errors.AsType[yaml.Error](err)
	if !ok || syntaxErr.GetToken() == nil {
		return Errorf("", "this is not valid YAML: %v", err)
	}

	at := syntaxErr.GetToken()
	cause := syntaxErr.GetMessage()
	if isTabInIndentation(at) {
		cause = "it is indented with a tab; use spaces"
	}
	return errorAt(at.Position.Line, "", "this is not valid YAML: %s", cause)
}

// isTabInIndentation reports whether the lexer stopped at a tab in the indentation of a line. Its own
// message for that common mistake is obscure. An invalid token's Origin is the text up to that point.
func isTabInIndentation(t *token.Token) bool {
	lastLine := t.Origin[strings.LastIndex(t.Origin, "\n")+1:]
	return t.Type == token.InvalidType && strings.TrimLeft(lastLine, " ") == "\t"
}
