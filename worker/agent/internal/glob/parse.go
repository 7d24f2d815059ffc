package glob

import (
	"strings"
	"unicode/utf8"
)

// A kind says what a [node] matches.
type kind int

const (
	end        kind = iota // the end of the pattern
	literal                // one given character
	anyChar                // ?
	class                  // [a-z]
	star                   // *
	doubleStar             // **
	choice                 // {a,b}
)

// A node is one element of a pattern. Together the nodes are a nondeterministic
// automaton, so matching never backtracks, and braces are never multiplied out.
type node struct {
	kind kind

	// next is what follows the element. The last node of each of a choice's branches leads there.
	next *node

	char     rune        // for a literal
	ranges   []runeRange // for a class
	negated  bool        // for a class
	branches []*node     // for a choice
}

type runeRange struct{ first, last rune }

// accepts reports whether the node can consume a character.
func (n *node) accepts(char rune) bool {
	switch n.kind {
	case literal:
		return char == n.char
	case doubleStar:
		return true
	case star, anyChar:
		return char != '/'
	case class:
		return char != '/' && n.inRanges(char) != n.negated
	default:
		return false
	}
}

func (n *node) inRanges(char rune) bool {
	for _, r := range n.ranges {
		if r.first <= char && char <= r.last {
			return true
		}
	}
	return false
}

// A parser turns a pattern into nodes. The end of the text closes any bracket or brace that is open.
type parser struct {
	rest string
	java bool
}

// skip consumes a prefix of the text, and reports whether it was there.
func (p *parser) skip(prefix string) bool {
	rest, found := strings.CutPrefix(p.rest, prefix)
	p.rest = rest
	return found
}

func (p *parser) readRune() rune {
	char, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return char
}

// parseSequence reads elements up to the end of the text or to one of the stop
// characters. It returns the first node, and makes the last one lead to next.
func (p *parser) parseSequence(stops string, next *node) *node {
	first := &node{}
	current := first
	for p.rest != "" && !strings.Contains(stops, p.rest[:1]) {
		following := &node{}
		*current = p.parseElement(following)
		current = following
	}
	// A choice with one branch consumes nothing, and only leads on to next.
	*current = node{kind: choice, branches: []*node{next}}
	return first
}

func (p *parser) parseElement(next *node) node {
	switch {
	case p.skip("**"):
		return node{kind: doubleStar, next: next}
	case p.skip("*"):
		return node{kind: star, next: next}
	case p.skip("?"):
		return node{kind: anyChar, next: next}
	case p.skip("["):
		return p.parseClass(next)
	case p.skip("{"):
		return p.parseChoice(next)
	case p.skip(`\`):
		return p.parseEscape(next)
	default:
		return node{kind: literal, char: p.readRune(), next: next}
	}
}

func (p *parser) parseEscape(next *node) node {
	escaped := node{kind: literal, char: p.readRune(), next: next}
	if strings.ContainsRune("*?[]{}", escaped.char) {
		return escaped
	}

	// Before a character that needs no escaping, the backslash may be part of the name.
	backslash := node{kind: literal, char: '\\', next: &escaped}
	return node{kind: choice, branches: []*node{&escaped, &backslash}}
}

func (p *parser) parseChoice(next *node) node {
	parsed := node{kind: choice}
	for {
		parsed.branches = append(parsed.branches, p.parseSequence(",}", next))
		if p.readRune() != ',' {
			return parsed
		}
	}
}

func (p *parser) parseClass(next *node) node {
	hasCaret := p.skip("^")
	parsed := node{kind: class, next: next}
	parsed.negated = hasCaret || p.skip("!")
	members := p.rest

	// A closing bracket that comes first is a member of the class.
	for p.rest != "" && (len(parsed.ranges) == 0 || p.rest[0] != ']') {
		first := p.readClassMember()
		parsed.ranges = append(parsed.ranges, runeRange{first: first, last: first})
		if strings.HasPrefix(p.rest, "-") && !strings.HasPrefix(p.rest, "-]") {
			p.skip("-")
			parsed.ranges = append(parsed.ranges, runeRange{first: first, last: p.readClassMember()})
		}
	}
	members = strings.TrimSuffix(members, p.rest)
	p.skip("]")

	// Java has no escapes in a class, so there a backslash is a member.
	if p.java && !parsed.negated && strings.Contains(members, `\`) {
		parsed.ranges = append(parsed.ranges, runeRange{first: '\\', last: '\\'})
	}

	// Java reads [^a] as "^ or a", and a shell as "not a". A file that either would take must be
	// stored, and every character satisfies one of the two.
	if hasCaret && p.java {
		parsed.ranges = nil
	}
	return parsed
}

func (p *parser) readClassMember() rune {
	p.skip(`\`)
	return p.readRune()
}
