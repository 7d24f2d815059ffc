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

// splitCommand splits a command that was written as one string into its words.
//
// berth runs no shell, but the writer may expect one. So splitCommand accepts only what
// means the same either way, which is words and quotes. It refuses "echo $HOME", rather
// than print "$HOME".
func splitCommand(text string) ([]string, error) {
	var words []string
	var word strings.Builder
	inWord := false // word.Len cannot tell, because "" is a word too.
	openQuote := unquoted

	// The added space ends the last word.
	for _, r := range strings.TrimSpace(text) + " " {
		switch {
		case openQuote != unquoted && r == openQuote:
			openQuote = unquoted
		case openQuote == unquoted && (r == '"' || r == '\''):
			openQuote = r
			inWord = true
		case openQuote == unquoted && (r == ' ' || r == '\t'):
			if inWord {
				words = append(words, word.String())
				word.Reset()
				inWord = false
			}
		case isSpecialToShell(r, openQuote, len(words) == 0):
			return nil, ambiguousCommand(fmt.Sprintf("has %q, and it is not clear whether a shell is to read that", r))
		default:
			word.WriteRune(r)
			inWord = true
		}
	}

	if openQuote != unquoted {
		return nil, ambiguousCommand("has a quote that is never closed")
	}
	return words, nil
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
