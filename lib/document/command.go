package document

import (
	"fmt"
	"strings"
)

// The characters that mean something to a shell: within double quotes, and outside any.
const (
	activeInQuotes = "$`\\"
	active         = activeInQuotes + "|&;<>()*?[]{}~#!\n\r\u00a0\u2018\u2019\u201c\u201d"
)

// splitCommand returns the words of a command that is given as one string. Its writer may or may
// not expect a shell to read it, so it takes only what means the same either way: words and quotes.
func splitCommand(text string) (words []string, err error) {
	var word strings.Builder
	var quote rune
	begun := false
	for _, r := range strings.TrimSpace(text) + " " {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, begun = r, true
		case quote == 0 && (r == ' ' || r == '\t'):
			if begun {
				words, begun = append(words, word.String()), false
				word.Reset()
			}
		case quote == 0 && (strings.ContainsRune(active, r) || r == '=' && len(words) == 0), quote == '"' && strings.ContainsRune(activeInQuotes, r):
			return nil, ambiguous(fmt.Sprintf("has %q, and it is not clear whether a shell is to read that", r))
		default:
			word.WriteRune(r)
			begun = true
		}
	}
	if quote != 0 {
		return nil, ambiguous("has a quote that is never closed")
	}
	return words, nil
}

func ambiguous(cause string) error {
	return fmt.Errorf(`this one string %s; write a list of words, as in ["sh", "-c", "echo $HOME"]`, cause)
}
