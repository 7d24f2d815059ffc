package document

import (
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// A few lines of aliases that refer to each other can stand for billions of values (the
// "billion laughs" attack). So a stream has a limit on its size with every alias expanded.
// Each value counts as bytesPerValue plus the length of its text.
const (
	bytesPerValue    = 32
	maxExpandedBytes = bytesPerValue * maxValues
)

// A treeBuilder turns the YAML parser's nodes into Values.
//
// An alias shares the Value of its anchor, so the tree itself stays small. It is [Decode]
// that makes the copies, and the builder adds up in advance how large they would be.
type treeBuilder struct {
	anchors       map[string]anchor // The anchors that the current document has defined so far.
	expandedBytes int               // The expanded size of the whole stream so far.
}

// An anchor is a value that has been given a name with &.
type anchor struct {
	value         *Value
	expandedBytes int
}

// buildDocument builds one document of the stream. Anchors do not carry over to the next.
func (b *treeBuilder) buildDocument(body ast.Node) (*Value, error) {
	b.anchors = map[string]anchor{}
	return b.build(body, 0)
}

func (b *treeBuilder) build(node ast.Node, depth int) (*Value, error) {
	if node == nil {
		return &Value{kind: kindNull}, nil
	}
	line := node.GetToken().Position.Line
	if depth > maxDepth {
		return nil, tooDeep(line)
	}

	b.expandedBytes += bytesPerValue
	switch n := node.(type) {
	case *ast.NullNode:
		return &Value{kind: kindNull, line: line}, nil
	case *ast.StringNode:
		return b.buildScalar(n.Value, line), nil
	case *ast.LiteralNode:
		return b.buildScalar(n.Value.Value, line), nil
	case *ast.TagNode:
		return b.build(n.Value, depth)
	case *ast.MappingKeyNode:
		return b.build(n.Value, depth)
	case *ast.AnchorNode:
		return b.buildAnchor(n, depth)
	case *ast.AliasNode:
		return b.resolveAlias(n.Value.GetToken().Value, line)
	case *ast.SequenceNode:
		return b.buildList(n.Values, line, depth)
	case *ast.MappingNode:
		return b.buildObject(n.Values, line, depth)
	default:
		// Numbers and booleans keep the text that they were written with.
		return b.buildScalar(node.GetToken().Value, line), nil
	}
}

func (b *treeBuilder) buildScalar(text string, line int) *Value {
	b.expandedBytes += len(text)
	return &Value{kind: kindScalar, line: line, text: text}
}

func (b *treeBuilder) buildAnchor(node *ast.AnchorNode, depth int) (*Value, error) {
	bytesBefore := b.expandedBytes
	v, err := b.build(node.Value, depth)
	if err != nil {
		return nil, err
	}
	name := node.Name.GetToken().Value
	b.anchors[name] = anchor{value: v, expandedBytes: b.expandedBytes - bytesBefore}
	return v, nil
}

func (b *treeBuilder) resolveAlias(name string, line int) (*Value, error) {
	target, ok := b.anchors[name]
	if !ok {
		return nil, errorAt(line, "", "*%s names no anchor above it; put it in quotes if it is text", name)
	}

	b.expandedBytes += target.expandedBytes
	if b.expandedBytes > maxExpandedBytes {
		const maxMB = maxExpandedBytes / 1_000_000
		return nil, errorAt(line, "", "aliases expand this to over %dMB; use fewer, or split it", maxMB)
	}
	return target.value, nil
}

func (b *treeBuilder) buildList(nodes []ast.Node, line, depth int) (*Value, error) {
	if len(nodes) > maxItems {
		return nil, tooManyItems(line)
	}

	list := &Value{kind: kindList, line: line}
	for _, node := range nodes {
		item, err := b.build(node, depth+1)
		if err != nil {
			return nil, err
		}
		if isWordSplitAtColon(node) {
			word := item.keys[0].name + ":" + item.items[0].text
			item = &Value{kind: kindScalar, line: item.line, text: word}
		}
		list.items = append(list.items, item)
	}
	return list, nil
}

// isWordSplitAtColon reports whether an item of a list is one word that the parser has
// mistaken for a key and a value. It does that to the ubuntu:24.04 in
// "{command: [pull, ubuntu:24.04]}", and in any list that is inside braces. A real pair
// differs in having a space or a quote next to its colon, or braces of its own.
func isWordSplitAtColon(item ast.Node) bool {
	mapping, ok := item.(*ast.MappingNode)
	if !ok || mapping.IsFlowStyle || len(mapping.Values) != 1 {
		return false
	}
	pair := mapping.Values[0]
	_, isScalar := pair.Value.(ast.ScalarNode)
	if !isScalar || pair.Value.Type() == ast.NullType {
		return false
	}

	// A token's Origin is its text together with any spaces and quotes around it.
	left := pair.Key.GetToken()
	right := pair.Value.GetToken()
	touchesColon := strings.HasSuffix(left.Origin, left.Value) && strings.HasPrefix(right.Origin, right.Value)
	return touchesColon && right.Value != "" && left.Position.Line == right.Position.Line
}

func (b *treeBuilder) buildObject(pairs []*ast.MappingValueNode, line, depth int) (*Value, error) {
	object := &Value{kind: kindObject, line: line}
	var mergeSources []*Value
	for _, pair := range pairs {
		name, err := b.build(pair.Key, depth+1)
		if err != nil {
			return nil, err
		}
		value, err := b.build(pair.Value, depth+1)
		if err != nil {
			return nil, err
		}

		switch {
		case !pair.Key.IsMergeKey():
			object.addMember(key{name: name.text, line: name.line}, value)
		case value.kind == kindList: // As in "<<: [*a, *b]".
			mergeSources = append(mergeSources, value.items...)
		default: // As in "<<: *a".
			mergeSources = append(mergeSources, value)
		}
	}

	if err := object.merge(mergeSources); err != nil {
		return nil, err
	}
	return object, nil
}

// merge applies YAML's merge key: it adds to v the members of other objects that v does
// not set itself. If several of them have the same key, the first one wins.
func (v *Value) merge(sources []*Value) error {
	if len(sources) == 0 {
		return nil
	}

	isSet := map[string]bool{}
	for _, k := range v.keys {
		isSet[k.name] = true
	}
	for _, source := range sources {
		if source.kind != kindObject {
			return errorAt(v.line, "", "<< takes a mapping, or a list of mappings")
		}
		for i, k := range source.keys {
			if !isSet[k.name] {
				isSet[k.name] = true
				v.addMember(k, source.items[i])
			}
		}
	}
	return nil
}

func (v *Value) addMember(k key, value *Value) {
	v.keys = append(v.keys, k)
	v.items = append(v.items, value)
}
