package document

import (
	"bytes"
	"strings"
)

const (
	maxYAMLBytes = 16 << 20

	// maxPieceBytes is how much YAML the library is usually given at once. It needs several
	// hundred bytes of memory for each byte of a list, and its time grows with the square
	// of the number of keys, of empty values and of documents. A [yamlReader] reads more.
	maxPieceBytes = 32 << 10
)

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

	if len(text) > maxYAMLBytes {
		return nil, Errorf("", "this is over %dMiB of YAML; split it, or write it as JSON", maxYAMLBytes>>20)
	}

	source := strings.ReplaceAll(string(text), "\r\n", "\n")
	if len(source) <= maxPieceBytes {
		return new(treeBuilder).buildStream(source, 1)
	}
	return newYAMLReader(source, maxPieceBytes).readStream()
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
