// Package glob matches paths against the patterns of outputs, one name at a time.
//
// A pattern may have *, ?, [a-z], [!a], {a,b} and backslash escapes. ** matches across
// folders wherever it stands, as in Java, and "**/" also matches no folder, as in a shell.
// Go's libraries offer only one of those two meanings. They also cannot tell that nothing
// in a folder can match, which is what lets a walk read only the folders that it must.
package glob

import "strings"

// Options says how a pattern differs from one in a shell.
type Options struct {
	// Java follows Java's walk of a tree: wildcards lead into hidden folders, and ** follows links.
	Java bool

	// MatchHidden lets a wildcard match the dot at the start of any name.
	MatchHidden bool
}

// A Folder is the state of a match inside one folder: the parts of the pattern that are left for its contents.
type Folder struct {
	options Options

	// nodes holds each place in the pattern at which a name in this folder may begin.
	nodes []*node
}

// Compile returns the Folder that a relative pattern starts in.
func Compile(pattern string, options Options) Folder {
	p := parser{rest: pattern, java: options.Java}
	return Folder{options: options, nodes: []*node{p.parseSequence("", &node{kind: end})}}
}

// CanMatch reports whether the folder, or anything in it, could match.
func (f Folder) CanMatch() bool { return len(f.nodes) > 0 }

// MatchesItself reports whether the folder is a match because the pattern needs nothing more, as in "dir/**".
func (f Folder) MatchesItself() bool { return f.begin(restrictions{}).matchesFolder }

// Matches reports whether a name in the folder is a match.
func (f Folder) Matches(name string) bool {
	hidden := isHidden(name) && !f.options.MatchHidden
	for _, n := range f.read(name, restrictions{noLeadingWildcard: hidden}) {
		if n.kind == end {
			return true
		}
	}
	return false
}

// Enter returns the Folder for a folder that is in this one.
func (f Folder) Enter(name string) Folder { return f.enter(name, restrictions{}) }

// EnterLink is like Enter, but does not let ** take the step. It is for a symbolic link:
// a walk that uses it cannot go round a loop for ever, since each step uses up some of the pattern.
func (f Folder) EnterLink(name string) Folder { return f.enter(name, restrictions{noDoubleStar: true}) }

// Leave returns the Folder for the parent, which only a literal ".." leads to.
func (f Folder) Leave() Folder {
	parent := Folder{options: f.options}
	for _, n := range f.read("..", restrictions{onlyLiterals: true}) {
		if n.kind == end || n.accepts('/') {
			parent.nodes = append(parent.nodes, n)
		}
	}
	return parent
}

func (f Folder) enter(name string, r restrictions) Folder {
	r.noLeadingWildcard = isHidden(name) && !f.options.MatchHidden && !f.options.Java

	entered := Folder{options: f.options}
	for _, n := range f.read(name, r) {
		if n.accepts('/') {
			entered.nodes = append(entered.nodes, n.after())
		}
	}
	return entered
}

// Covers reports whether a path below the folder is a match, or is inside one.
func (f Folder) Covers(relative string) bool {
	for name := range strings.SplitSeq(relative, "/") {
		if f.MatchesItself() || f.Matches(name) {
			return true
		}
		f = f.Enter(name)
	}
	return f.MatchesItself()
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

// restrictions say which wildcards may match a name.
type restrictions struct {
	noLeadingWildcard bool
	noDoubleStar      bool
	onlyLiterals      bool
}

// begin returns the nodes that may consume the first character of a name.
func (f Folder) begin(r restrictions) *nodeSet {
	set := &nodeSet{restrictions: r, seen: map[visit]bool{}}
	for _, n := range f.nodes {
		set.add(n, startOfName)
	}
	return set
}

// read returns the nodes that may come after a name.
func (f Folder) read(name string, r restrictions) []*node {
	set := f.begin(r)
	var previous []*node
	for _, char := range name {
		// The two slices are swapped, so that a long name needs no new ones.
		previous, set.nodes = set.nodes, previous[:0]
		clear(set.seen)
		for _, n := range previous {
			if n.accepts(char) {
				set.add(n.after(), withinName)
			}
		}
	}
	return set.nodes
}

// after returns where the pattern goes on once the node has consumed a character.
func (n *node) after() *node {
	if n.kind == star || n.kind == doubleStar {
		return n
	}
	return n.next
}

// A position says where in a path a node has been reached.
type position int

const (
	startOfName position = iota
	withinName

	// afterEmptyName follows a "**" or "." that stands for no folder at all, and so must end in a slash.
	afterEmptyName
)

type visit struct {
	node     *node
	position position
}

// A nodeSet collects the nodes that can be reached without consuming a character.
type nodeSet struct {
	restrictions restrictions
	seen         map[visit]bool
	nodes        []*node

	// matchesFolder is set if the pattern can end before a name begins.
	matchesFolder bool
}

// add adds a node, and each node that it leads to without consuming a character.
func (s *nodeSet) add(n *node, at position) {
	if s.seen[visit{n, at}] {
		return
	}
	s.seen[visit{n, at}] = true

	switch {
	case n.kind == choice:
		for _, branch := range n.branches {
			s.add(branch, at)
		}
	case at == withinName:
		s.keep(n)
	case n.kind == end:
		s.matchesFolder = true
	case n.kind == literal && n.char == '/':
		s.add(n.next, startOfName)
	case at == startOfName:
		s.addFirst(n)
	}
}

// addFirst adds a node that stands at the start of a name.
func (s *nodeSet) addFirst(n *node) {
	mayBeEmptyName := n.kind == doubleStar || (n.kind == literal && n.char == '.')
	if mayBeEmptyName {
		s.add(n.next, afterEmptyName)
	}

	isWildcard := n.kind == anyChar || n.kind == star || n.kind == doubleStar
	if isWildcard && s.restrictions.noLeadingWildcard {
		return
	}
	if n.kind == doubleStar && s.restrictions.noDoubleStar {
		return
	}
	s.keep(n)
}

// keep lets a node consume the next character. A star may match nothing, so what follows it is added too.
func (s *nodeSet) keep(n *node) {
	if s.restrictions.onlyLiterals && n.kind != literal && n.kind != end {
		return
	}
	s.nodes = append(s.nodes, n)
	if n.kind == star || n.kind == doubleStar {
		s.add(n.next, withinName)
	}
}
