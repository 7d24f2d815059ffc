package document

// YAML is parsed in two ways, which both make the same tree of Values.
//
// The library, goccy/go-yaml, decides what YAML means and words the syntax errors. It
// parses any file of up to maxPieceBytes by itself, which is nearly every file.
//
// It cannot be given a large file: one long list of 15 MB would take gigabytes. Neither it
// nor go.yaml.in/yaml can stream, because each builds its own tree of a whole document
// first. So a larger file goes to our own yamlReader, which reads it in one pass.
//
// The reader is only a fast path. It supports the common ways to write YAML, and copies
// the library's behaviour for them, oddities included. At anything else, whether rare or
// wrong, it returns errUnsupported. The library then parses just that entry, and the reader
// goes on after it. (An entry is an item of a list, or a key with its value.)
//
//	ParseYAML ─ small file ─► library ─► treeBuilder ─► Values
//	    │                        ▲                        ▲
//	    │                        │ one entry              │
//	    └────── large file ─► yamlReader ─────────────────┘
//
// So a file means the same whatever its size, apart from a few rare forms that the library
// misreads or wrongly refuses. yaml_reader_test.go compares the two on random files. Run
// it after changing the reader or upgrading the library. If they differ on some form, the
// safe fix is to make the reader return errUnsupported for it.
//
//	The library: yaml_library.go calls it, and yaml_tree.go converts its nodes.
//	The reader:  yaml_reader.go, then _block, _flow, _scalar, _properties and _cursor.
//	The link:    yaml_fallback.go hands entries over, and yaml_excerpt.go locates syntax errors.

import (
	"bytes"
	"strings"
)

const (
	maxYAMLBytes = 16 << 20

	// maxPieceBytes is how much YAML the library is usually given at once. It needs several
	// hundred bytes of memory for each byte of a list, and its time grows with the square
	// of the number of keys, of empty values and of documents.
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
