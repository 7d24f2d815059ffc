package document

import (
	"fmt"
	"strings"
)

const (
	// specialInDoubleQuotes are the characters that a shell acts on even inside double quotes.
	specialInDoubleQuotes = "$`\\"

	// specialUnquoted are the characters that a shell acts on outside quotes. It also has
	// the no-break space and curly quotes, which look like a separator and like quotes
	// but would end up inside a word.
	specialUnquoted = specialInDoubleQuotes + "|&;<>()*?[]{}~#!\n\r" + "\u00a0\u2018\u2019\u201c\u201d"

	// unquoted stands for the open quote when there is none.
	unquoted rune = 0
)

// splitCommand calls each with the words of a command that was written as one string.
//
// berth runs no shell, but the writer may expect one. So splitCommand accepts only what
// means the same either way, which is words and quotes. It refuses "echo $HOME", rather
// than print "$HOME".
func splitCommand(text string, each func(word string)) error {
	text = strings.TrimSpace(text)
	start := 0 // Where the current word begins.
	inFirstWord := true
	openQuote := unquoted

	for i, r := range text {
		switch {
		case openQuote != unquoted && r == openQuote:
			openQuote = unquoted
		case openQuote == unquoted && (r == '"' || r == '\''):
			openQuote = r
		case openQuote == unquoted && (r == ' ' || r == '\t'):
			if i > start {
				each(withoutQuotes(text[start:i]))
				inFirstWord = false
			}
			start = i + 1
		case isSpecialToShell(r, openQuote, inFirstWord):
			return ambiguousCommand(fmt.Sprintf("has %q, and it is not clear whether a shell is to read that", r))
		}
	}

	if openQuote != unquoted {
		return ambiguousCommand("has a quote that is never closed")
	}
	if start < len(text) {
		each(withoutQuotes(text[start:]))
	}
	return nil
}

// withoutQuotes removes the pairs of quotes from a word, in which every quote is closed.
func withoutQuotes(word string) string {
	var text strings.Builder
	for {
		i := strings.IndexAny(word, `"'`)
		if i < 0 && text.Len() == 0 {
			return word
		}
		if i < 0 {
			return text.String() + word
		}
		quoted, rest, _ := strings.Cut(word[i+1:], word[i:i+1])
		text.WriteString(word[:i])
		text.WriteString(quoted)
		word = rest
	}
}

// isSpecialToShell reports whether a shell would act on r, rather than pass it to the program.
func isSpecialToShell(r, openQuote rune, inFirstWord bool) bool {
	switch openQuote {
	case '\'':
		return false
	case '"':
		return strings.ContainsRune(specialInDoubleQuotes, r)
	default:
		setsVariable := r == '=' && inFirstWord
		return setsVariable || strings.ContainsRune(specialUnquoted, r)
	}
}

func ambiguousCommand(cause string) error {
	return fmt.Errorf(`this one string %s; write a list of words, as in ["sh", "-c", "echo $HOME"]`, cause)
}
