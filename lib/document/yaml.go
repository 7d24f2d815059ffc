package document

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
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
	file, err := parser.ParseBytes(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), 0)
	if err != nil {
		return nil, yamlError(err)
	}
	var values []*Value
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		v, err := anchors{}.value(doc.Body, 0)
		if err != nil {
			return nil, err
		}
		if v.kind != null {
			values = append(values, v)
		}
	}
	return values, nil
}

func yamlError(err error) error {
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return &Error{Line: syntax.GetToken().Position.Line, Problem: "this is not valid YAML: " + syntax.GetMessage()}
	}
	return &Error{Problem: "this is not valid YAML: " + err.Error()}
}

// anchors holds the values that a document has named so far.
type anchors map[string]*Value

func (a anchors) value(node ast.Node, depth int) (*Value, error) {
	if node == nil {
		return &Value{}, nil
	}
	line := node.GetToken().Position.Line
	if depth > maxDepth {
		return nil, &Error{Line: line, Problem: fmt.Sprintf("this is nested more than %d deep", maxDepth)}
	}
	switch n := node.(type) {
	case *ast.NullNode:
		return &Value{line: line}, nil
	case *ast.StringNode:
		return &Value{kind: scalar, line: line, text: n.Value}, nil
	case *ast.LiteralNode:
		return &Value{kind: scalar, line: line, text: n.Value.Value}, nil
	case *ast.TagNode:
		return a.value(n.Value, depth)
	case *ast.MappingKeyNode:
		return a.value(n.Value, depth)
	case *ast.AnchorNode:
		v, err := a.value(n.Value, depth)
		a[n.Name.GetToken().Value] = v
		return v, err
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		if a[name] == nil {
			return nil, &Error{Line: line, Problem: fmt.Sprintf("*%s names no anchor above it; put it in quotes if it is text", name)}
		}
		return a[name], nil
	case *ast.SequenceNode:
		return a.list(n.Values, line, depth)
	case *ast.MappingNode:
		return a.object(n.Values, line, depth)
	default:
		return &Value{kind: scalar, line: line, text: node.GetToken().Value}, nil
	}
}

func (a anchors) list(nodes []ast.Node, line, depth int) (*Value, error) {
	v := &Value{kind: list, line: line}
	for _, node := range nodes {
		item, err := a.value(node, depth+1)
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

func (a anchors) object(pairs []*ast.MappingValueNode, line, depth int) (*Value, error) {
	v := &Value{kind: object, line: line}
	var merged []*Value
	for _, pair := range pairs {
		name, keyErr := a.value(pair.Key, depth+1)
		item, err := a.value(pair.Value, depth+1)
		switch {
		case keyErr != nil || err != nil:
			return nil, errors.Join(keyErr, err)
		case !pair.Key.IsMergeKey():
			v.keys, v.items = append(v.keys, key{name.text, name.line}), append(v.items, item)
		case item.kind == list:
			merged = append(merged, item.items...)
		default:
			merged = append(merged, item)
		}
	}
	for _, from := range merged {
		if from.kind != object {
			return nil, &Error{Line: line, Problem: "<< takes a mapping, or a list of mappings"}
		}
		v.inherit(from)
	}
	return v, nil
}

// inherit adds the keys of from that v does not set itself.
func (v *Value) inherit(from *Value) {
	for i, k := range from.keys {
		if !slices.ContainsFunc(v.keys, func(own key) bool { return own.name == k.name }) {
			v.keys, v.items = append(v.keys, k), append(v.items, from.items[i])
		}
	}
}
