package document

import (
	"errors"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// parseWithLibrary returns the bodies of the documents in text, which begins at the given line of its file.
func parseWithLibrary(text string, firstLine int) ([]ast.Node, error) {
	tokens, err := tokenize(text, firstLine)
	if err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, explainYAMLError(err)
	}

	var bodies []ast.Node
	for _, doc := range file.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType {
			bodies = append(bodies, doc.Body)
		}
	}
	return bodies, nil
}

// tokenize splits YAML into tokens, and refuses text that would exhaust memory.
//
// The parser's memory grows with the square of the nesting depth, so the depth must be
// checked before it runs. Even the tokens are far larger than their text. So tokenize
// checks a short prefix first and then longer ones, and a file of a million "[" is
// refused before most of it has been read.
func tokenize(text string, firstLine int) (token.Tokens, error) {
	const firstPrefixBytes = 64 << 10
	const growth = 16

	for length := firstPrefixBytes; ; length *= growth {
		tokens := lexer.Tokenize(text[:min(length, len(text))])
		for _, t := range tokens {
			t.Position.Line += firstLine - 1
		}
		if err := checkNesting(tokens); err != nil {
			return nil, err
		}
		if length >= len(text) {
			return separateDocuments(tokens), nil
		}
	}
}

// separateDocuments removes comments, and works around two ways in which the parser silently
// loses documents. It stops at a "---" that another directly follows, so the first is removed.
// And it can overwrite a document that follows "..." with no "---", so one is added.
func separateDocuments(tokens token.Tokens) token.Tokens {
	tokens = slices.DeleteFunc(tokens, func(t *token.Token) bool { return t.Type == token.CommentType })
	if len(tokens) == 0 {
		return nil
	}

	kept := make(token.Tokens, 0, len(tokens))
	for i, next := range tokens[1:] {
		t := tokens[i]
		if t.Type == token.DocumentHeaderType && next.Type == token.DocumentHeaderType {
			continue
		}
		kept = append(kept, t)

		hasHeader := next.Type == token.DocumentHeaderType || next.Type == token.DirectiveType
		if t.Type == token.DocumentEndType && !hasHeader && next.Position.Line > t.Position.Line {
			kept = append(kept, token.DocumentHeader("---", t.Position))
		}
	}
	return append(kept, tokens[len(tokens)-1])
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
