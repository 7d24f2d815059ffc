package document

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// describe writes out documents with all that Decode can see of them, lines included.
func describe(values []*Value) string {
	var text strings.Builder
	var write func(v *Value)
	write = func(v *Value) {
		fmt.Fprintf(&text, "(%s@%d", [...]string{"null", "text", "list", "object", "<<"}[v.kind], v.line)
		if v.kind == kindScalar {
			fmt.Fprintf(&text, " %q", v.text)
		}
		for _, item := range v.items() {
			write(&item)
		}
		for key, value := range v.members() {
			fmt.Fprintf(&text, " %q@%d:", key.text, key.line)
			write(value)
		}
		text.WriteString(")")
	}
	for _, v := range values {
		write(v)
	}
	return text.String()
}

// misread matches what the library gets wrong, and the reader does not. The library mangles the key after
// an empty block scalar, and after an alias with no space behind it. In a list, it splits a:null at its colon.
// TestTextMeansWhatTheSpecificationSays has the other such forms, which the writer leaves out.
var misread = regexp.MustCompile(`[|>][^\n]*\n\n+ *['"?&-]|\*x[],}]\S*:|\[[^{\]]*:(~|null|['"])`)

var (
	// The library puts an object that begins with "? key" on the line of the key's colon.
	markedKey = regexp.MustCompile(`\? [^\n]*\n *:`)

	objectLine = regexp.MustCompile(`object@[0-9]+`)
)

// disagreement reads text with the library alone, and with the reader. It says how they differ,
// unless the library refuses the text. With tiny pieces, a short text takes every path.
func disagreement(text string) string {
	want, err := new(treeBuilder).buildStream(text, 1)
	isComparable := err == nil && !misread.MatchString(text)
	isSame := func(got, want string) bool {
		if markedKey.MatchString(text) {
			return objectLine.ReplaceAllString(got, "object") == objectLine.ReplaceAllString(want, "object")
		}
		return got == want
	}
	for _, pieceBytes := range []int{maxPieceBytes, 40} {
		got, readerErr := newYAMLReader(text, pieceBytes).readStream()
		if isComparable && (readerErr != nil || !isSame(describe(got), describe(want))) {
			return fmt.Sprintf("%q, in pieces of %d bytes:\n reader: %s %v\nlibrary: %s",
				text, pieceBytes, describe(got), readerErr, describe(want))
		}
	}
	return ""
}

// A writer makes random YAML. Most of it is valid, and much of it is odd.
type writer struct{ *rand.Rand }

func (w writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

// rarely returns "", and one time in n one of the choices.
func (w writer) rarely(n int, choices ...string) string {
	if w.IntN(n) > 0 {
		return ""
	}
	return w.pick(choices...)
}

func (w writer) scalar(indent string) string {
	if w.IntN(3) > 0 {
		return w.pick("a", "b c", "010", "yes", "1e3", "1:30", "é", "-x", "--y=1", "s3://b/k", "ubuntu:24.04", `"q"`, "'s'")
	}
	return w.pick("~", "null", "''", `"a\tb\u00e9"`, "'it''s'", `"\"\n\\"`, `"# :"`, "a#b", "a:b:c",
		"+%s", "%d", "?x", "-", "a <<b", "*x",
		"*x", "&x v", "&y 'v'", "!!str 1", "!t v", "!!str null", `"C:\\users"`, `"\xe9\012"`, "! v", "x]", "$(a {b})",
		"a\n"+indent+" b", "a\n\n"+indent+" b", "'a\n"+indent+" b'", "\"a\\\n"+indent+" \\ b\"")
}

func (w writer) key(i int) string {
	odd := w.rarely(12, "'k'", `"k k"`, "<<", "&y k", "? k", "~", "k:k", "-k", "k ", "1")
	if odd != "" {
		return odd
	}
	return fmt.Sprint("k", i)
}

func (w writer) flow(indent string, depth int) string {
	if depth == 0 || w.IntN(2) == 0 {
		return w.scalar(indent)
	}
	space := func() string { return w.rarely(3, " ", " ", "\n"+indent+"  ", "\n", " # c\n"+indent+" ", "\t") }
	brackets := w.pick("[]", "{}")
	var entries []string
	for i := range w.IntN(4) {
		entry := w.flow(indent, depth-1)
		if brackets == "{}" || w.IntN(15) == 0 {
			entry = w.key(i) + w.pick(": "+entry, ": "+entry, ":"+space()+entry, ": "+entry, ":", "")
		}
		entries = append(entries, space()+entry+w.rarely(5, " ", "\n"+indent))
	}
	return w.rarely(10, "&x ", "!t ") + brackets[:1] + strings.Join(entries, ",") +
		w.rarely(9, ",") + space() + brackets[1:]
}

// block returns what follows a dash or a colon, up to the end of a line.
func (w writer) block(indent string, depth int) string {
	end := w.rarely(8, " ", " # c", "\n", "\n# c", "\n"+indent+"   # c", "\n  ") + "\n"
	switch n := w.IntN(10); {
	case n == 0:
		text := " " + w.pick("|", "|", "|-", ">", ">-", "|+", "|2", "| # c", "&x |") + "\n"
		for range 1 + w.IntN(3) {
			text += w.pick("\n", indent+"  a\n", indent+"  b: c \n", indent+"  # d\n", indent+"   e\n", indent+"  f\tg\n")
		}
		return text + end[1:]
	case depth == 0 || n < 5:
		return w.rarely(30, "\t", "\n"+indent) + " " + w.flow(indent, 2) + end
	case n == 5 && w.IntN(3) == 0:
		return end
	default:
		inner := indent + w.pick("  ", "  ", " ", "    ", "")
		return w.rarely(5, " &x", " &x", " !t", " !!map", " !!python/tuple") + end + w.collection(inner, depth-1)
	}
}

func (w writer) collection(indent string, depth int) string {
	isList := w.IntN(2) == 0
	text := ""
	for i := range 1 + w.IntN(3) {
		switch {
		case !isList && w.IntN(12) == 0:
			text += indent + "? " + w.key(i) + "\n" + indent + ":" + w.block(indent, depth)
		case !isList:
			text += indent + w.key(i) + ":" + w.block(indent, depth)
		case depth > 0 && w.IntN(2) == 0:
			text += indent + "- " + w.collection(indent+"  ", depth-1)[len(indent)+2:]
		default:
			text += indent + "-" + w.block(indent, depth)
		}
	}
	return text
}

func (w writer) stream() string {
	text := w.rarely(4, "---\n", "# c\n", "%YAML 1.2\n---\n", "x: &x {m: n}\n", "- &x {m: n}\n")
	for i := range 1 + w.IntN(5)/3 {
		if i > 0 {
			text += w.pick("---\n", "--- # c\n", "...\n---\n", "---\n---\n", "...\n")
		}
		if w.IntN(6) == 0 {
			text += w.rarely(3, "--- ") + w.flow("", 3) + "\n"
		} else {
			text += w.collection("", 2)
		}
	}
	if w.IntN(5) == 0 {
		return strings.TrimSuffix(text, "\n")
	}
	return text
}

func TestReaderAgreesWithLibraryOnRandomFiles(t *testing.T) {
	for seed := range uint64(3000) {
		w := writer{rand.New(rand.NewPCG(seed, 0))}
		if difference := disagreement(w.stream()); difference != "" {
			t.Errorf("seed %d: %s", seed, difference)
		}
	}
}

// Whatever the text, the reader must end, and any error must be an *Error.
func FuzzReader(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(writer{rand.New(rand.NewPCG(seed, 0))}.stream())
	}
	f.Fuzz(func(t *testing.T, data string) {
		text, err := toUTF8([]byte(data))
		if err != nil {
			return
		}
		_, err = newYAMLReader(string(text), 40).readStream()
		if _, ok := errors.AsType[*Error](err); err != nil && !ok {
			t.Errorf("%q: %v", text, err)
		}
	})
}
