package document

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const (
	maxYAMLBytes = 16 << 20
	// maxExpanded bounds a stream with its aliases written out, in which a value counts as its text and valueBytes.
	maxExpanded = valueBytes * maxValues
	valueBytes  = 32
)

// ParseYAML parses a YAML stream into its documents, leaving out empty ones.
func ParseYAML(data []byte) ([]*Value, error) {
	data, err := asText(data)
	if err != nil {
		return nil, err
	}
	// Text copied from a web page has these. YAML would take one for part of a key, often silently.
	if before, _, found := bytes.Cut(data, []byte(":\u00a0")); found {
		return nil, &Error{Line: 1 + bytes.Count(before, []byte("\n")),
			Problem: `a no-break space follows a colon; type a plain space there, or write \u00a0 within double quotes`}
	}
	tokens, err := tokenize(strings.ReplaceAll(string(data), "\r\n", "\n"))
	if err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, yamlError(err)
	}
	var values []*Value
	var b builder
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		b.anchors = map[string]anchor{}
		v, err := b.value(doc.Body, 0)
		if err != nil {
			return nil, err
		}
		if v.kind != null {
			values = append(values, v)
		}
	}
	return values, nil
}

// tokenize refuses deep nesting, on which the parser would spend memory by the square. Tokens
// are large too, so it looks at ever longer beginnings of the text before it takes on the whole.
func tokenize(text string) (token.Tokens, error) {
	if len(text) > maxYAMLBytes {
		return nil, &Error{Problem: fmt.Sprintf("this is over %dMiB of YAML; split it, or write it as JSON", maxYAMLBytes>>20)}
	}
	for length := 64 << 10; ; length *= 16 {
		tokens := lexer.Tokenize(text[:min(length, len(text))])
		if err := checkNesting(tokens); err != nil || length >= len(text) {
			return tokens, err
		}
	}
}

// checkNesting counts what nests at the cost of a byte or two: brackets, and marks such as "- - -" that follow each other.
func checkNesting(tokens token.Tokens) error {
	brackets, marks, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			marks, line = 0, t.Position.Line
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets, marks = brackets+1, 0
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(0, brackets-1)
		case token.CollectEntryType:
			marks = 0
		case token.SequenceEntryType, token.MappingKeyType, token.MappingValueType, token.AnchorType, token.TagType:
			marks++
		default:
		}
		if brackets > maxDepth+1 || marks > 3*maxDepth { // a level may have an anchor and a tag too
			return tooDeep(line)
		}
	}
	return nil
}

func yamlError(err error) error {
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		message := syntax.GetMessage()
		if strings.Contains(message, `'\t'`) || strings.Contains(message, "'\t'") {
			message = "it is indented with a tab; use spaces"
		}
		return &Error{Line: syntax.GetToken().Position.Line, Problem: "this is not valid YAML: " + message}
	}
	return &Error{Problem: "this is not valid YAML: " + err.Error()}
}

// A builder makes values of nodes. An alias shares its anchor's value, so only [Decode] would write it out.
type builder struct {
	anchors  map[string]anchor // those that the document has named so far
	expanded int               // see maxExpanded
}

type anchor struct {
	value    *Value
	expanded int
}

func (b *builder) alias(name string, line int) (*Value, error) {
	named, ok := b.anchors[name]
	if !ok {
		return nil, &Error{Line: line, Problem: fmt.Sprintf("*%s names no anchor above it; put it in quotes if it is text", name)}
	}
	if b.expanded += named.expanded; b.expanded > maxExpanded {
		return nil, &Error{Line: line, Problem: fmt.Sprintf("aliases expand this to over %dMB; use fewer, or split it", maxExpanded/1_000_000)}
	}
	return named.value, nil
}

func (b *builder) scalar(text string, line int) *Value {
	b.expanded += len(text)
	return &Value{kind: scalar, line: line, text: text}
}

func (b *builder) value(node ast.Node, depth int) (*Value, error) {
	if node == nil {
		return &Value{}, nil
	}
	line := node.GetToken().Position.Line
	if depth > maxDepth {
		return nil, tooDeep(line)
	}
	b.expanded += valueBytes
	switch n := node.(type) {
	case *ast.NullNode:
		return &Value{line: line}, nil
	case *ast.StringNode:
		return b.scalar(n.Value, line), nil
	case *ast.LiteralNode:
		return b.scalar(n.Value.Value, line), nil
	case *ast.TagNode:
		return b.value(n.Value, depth)
	case *ast.MappingKeyNode:
		return b.value(n.Value, depth)
	case *ast.AnchorNode:
		before := b.expanded
		v, err := b.value(n.Value, depth)
		b.anchors[n.Name.GetToken().Value] = anchor{v, b.expanded - before}
		return v, err
	case *ast.AliasNode:
		return b.alias(n.Value.GetToken().Value, line)
	case *ast.SequenceNode:
		return b.list(n.Values, line, depth)
	case *ast.MappingNode:
		return b.object(n.Values, line, depth)
	default:
		return b.scalar(node.GetToken().Value, line), nil
	}
}

func (b *builder) list(nodes []ast.Node, line, depth int) (*Value, error) {
	if len(nodes) > maxItems {
		return nil, tooLong(line)
	}
	v := &Value{kind: list, line: line}
	for _, node := range nodes {
		item, err := b.value(node, depth+1)
		if err != nil {
			return nil, err
		}
		if isSplitWord(node) {
			item = &Value{kind: scalar, line: item.line, text: item.keys[0].name + ":" + item.items[0].text}
		}
		v.items = append(v.items, item)
	}
	return v, nil
}

// isSplitWord reports whether an item is a word such as ubuntu:24.04, which the
// parser takes for a key and a value if its list is anywhere within braces.
func isSplitWord(item ast.Node) bool {
	m, ok := item.(*ast.MappingNode)
	if !ok || m.IsFlowStyle || len(m.Values) != 1 {
		return false
	}
	key, value := m.Values[0].Key.GetToken(), m.Values[0].Value.GetToken()
	_, isScalar := m.Values[0].Value.(ast.ScalarNode)
	return isScalar && value.Value != "" && strings.HasSuffix(key.Origin, key.Value) && strings.HasPrefix(value.Origin, value.Value) &&
		value.Position.Line == key.Position.Line && m.Values[0].Value.Type() != ast.NullType
}

func (b *builder) object(pairs []*ast.MappingValueNode, line, depth int) (*Value, error) {
	v := &Value{kind: object, line: line}
	var merged []*Value
	for _, pair := range pairs {
		name, keyErr := b.value(pair.Key, depth+1)
		item, err := b.value(pair.Value, depth+1)
		switch {
		case keyErr != nil || err != nil:
			return nil, cmp.Or(keyErr, err)
		case !pair.Key.IsMergeKey():
			v.keys, v.items = append(v.keys, key{name.text, name.line}), append(v.items, item)
		case item.kind == list:
			merged = append(merged, item.items...)
		default:
			merged = append(merged, item)
		}
	}
	return v, v.inherit(merged)
}

// inherit adds the keys of merged objects that v does not set itself. The first to have one wins.
func (v *Value) inherit(merged []*Value) error {
	if len(merged) == 0 {
		return nil
	}
	has := map[string]bool{}
	for _, k := range v.keys {
		has[k.name] = true
	}
	for _, from := range merged {
		if from.kind != object {
			return &Error{Line: v.line, Problem: "<< takes a mapping, or a list of mappings"}
		}
		for i, k := range from.keys {
			if !has[k.name] {
				has[k.name], v.keys, v.items = true, append(v.keys, k), append(v.items, from.items[i])
			}
		}
	}
	return nil
}
