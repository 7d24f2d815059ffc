package document

// YAML is parsed by our own yamlReader, with the library goccy/go-yaml behind it.
//
// The library cannot be given a large file: one long list of 15 MB would take gigabytes.
// Neither it nor go.yaml.in/yaml can stream, because each builds its own tree of a whole
// document first. It also misreads some text that programs wrap over several lines, such
// as a command in which a line begins with a dash or a quote.
//
// The reader takes one pass, and supports the ways in which people and programs usually
// write YAML. At anything else, whether rare or wrong, it returns errUnsupported. The library
// then parses just that entry, or words the syntax error, and the reader goes on after it.
// (An entry is an item of a list, or a key with its value.)
//
//	ParseYAML ─► yamlReader ──────────────────────► Values
//	                 │ one entry                      ▲
//	                 └─► library ─► treeBuilder ──────┘
//
// The reader follows the YAML specification for the text of scalars. Otherwise it is as
// lenient as the library, so that the files which berth has accepted keep their meaning.
// yaml_reader_test.go compares the two on random files. Run it after changing the reader or
// upgrading the library.
//
//	The library: yaml_library.go calls it, and yaml_tree.go converts its nodes.
//	The reader:  yaml_reader.go, then _block, _flow, _scalar, _block_scalar, _properties and _cursor.
//	The link:    yaml_fallback.go hands entries over, and yaml_excerpt.go locates syntax errors.

import "bytes"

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

	return newYAMLReader(string(text), maxPieceBytes).readStream()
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
