package document

import (
	"errors"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// This file gets the library's own error for a mistake in a large document, without
// giving it the whole document.

// A span is a part of a text, given as offsets.
type span struct{ from, to int }

// markValid records a run of whole entries, in place of the runs within it.
func (r *yamlReader) markValid(run span) {
	if run.to-run.from <= r.maxPieceBytes/maxDepth {
		return // Even with one such run at every depth, the excerpt is small enough.
	}
	// Runs within the entry that follows this one may have been recorded already.
	first := len(r.validRuns)
	for first > 0 && r.validRuns[first-1].from >= run.from {
		first--
	}
	last := first
	for last < len(r.validRuns) && r.validRuns[last].from < run.to {
		last++
	}
	r.validRuns = slices.Replace(r.validRuns, first, last, run)
}

// findSyntaxError returns the library's error for the text from the cursor on, or nil if there is none.
// It tries only a little of the text after r.stoppedAt at first, and then more.
func (r *yamlReader) findSyntaxError() error {
	const growth = 8
	for length := r.maxPieceBytes; ; length *= growth {
		end := min(r.stoppedAt+length, len(r.text))
		isCut := end < len(r.text)
		if !isCut && len(r.validRuns) == 0 {
			return nil // The excerpt would be the whole text.
		}

		tokens, err := tokenize(r.excerpt(end), r.line)
		if err != nil {
			return err
		}
		err = parseExcerpt(tokens, isCut)
		if err != nil || !isCut {
			return err
		}
	}
}

// excerpt returns the text from the cursor's line up to end, with blank space in place of
// r.validRuns. The blank space keeps the lines and columns of the library's error right.
func (r *yamlReader) excerpt(end int) string {
	var text strings.Builder
	from := r.lineStart
	for _, run := range r.validRuns {
		if run.to > end {
			break
		}
		text.WriteString(r.text[from:run.from])
		skipped := r.text[run.from:run.to]
		if last := strings.LastIndexByte(skipped, '\n'); last >= 0 {
			text.WriteString(strings.Repeat("\n", strings.Count(skipped, "\n")))
			text.WriteString(strings.Repeat(" ", len(skipped)-last-1))
		}
		from = run.to
	}
	text.WriteString(r.text[from:end])
	return text.String()
}

// parseExcerpt returns the library's error for an excerpt, unless cutting the excerpt short may have caused it.
func parseExcerpt(tokens token.Tokens, isCut bool) error {
	// The last token may be half of a scalar, and the few before it may lack what they belong to.
	const unreliableTokens = 8
	if isCut && len(tokens) > 0 {
		tokens = tokens[:len(tokens)-1]
	}
	_, err := parser.Parse(tokens, 0)
	if err == nil {
		return nil
	}
	if !isCut {
		return explainYAMLError(err)
	}

	syntaxErr, ok := errors.AsType[yaml.Error](err)
	if !ok || syntaxErr.GetToken() == nil {
		return nil
	}
	at := slices.Index(tokens, syntaxErr.GetToken())
	if at < 0 || at >= len(tokens)-unreliableTokens || beginsWithUnclosedBracket(tokens[at:]) {
		return nil
	}
	return explainYAMLError(err)
}

func beginsWithUnclosedBracket(tokens token.Tokens) bool {
	open := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open++
		case token.SequenceEndType, token.MappingEndType:
			open--
		default:
			// Other tokens open and close nothing.
		}
		if open <= 0 {
			return false
		}
	}
	return true
}
