package document

import (
	"slices"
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

// A treeBuilder turns the YAML library's nodes into Values. A [yamlReader] uses one too,
// so that an alias finds its anchor whichever of the two has read it.
//
// An alias shares the Value of its anchor, so the tree itself stays small. It is [Decode]
// that makes the copies, and the builder adds up in advance how large they would be.
type treeBuilder struct {
	anchors       []anchor       // The anchors that the current document has defined so far.
	latest        map[string]int // For each name, the position of its last anchor, counted from 1.
	expandedBytes int            // The expanded size of the whole stream so far.
}

// An anchor is a value that has been given a name with &.
type anchor struct {
	name          string
	value         Value
	expandedBytes int
	previous      int // The position of the earlier anchor that had this name, or 0.
}

// buildStream has the library parse all of text, and builds the documents that are not empty.
func (b *treeBuilder) buildStream(text string, firstLine int) ([]*Value, error) {
	bodies, err := parseWithLibrary(text, firstLine)
	if err != nil {
		return nil, err
	}
	return b.buildDocuments(bodies)
}

func (b *treeBuilder) buildDocuments(bodies []ast.Node) ([]*Value, error) {
	var values []*Value
	for _, body := range bodies {
		b.forgetAnchors(0) // Anchors do not carry over to the next document.
		v, err := b.build(body, 0)
		if err != nil {
			return nil, err
		}
		if v.kind != kindNull {
			values = append(values, &v)
		}
	}
	return values, nil
}

func (b *treeBuilder) build(node ast.Node, depth int) (Value, error) {
	if node == nil {
		return newNull(0), nil
	}
	line := node.GetToken().Position.Line
	if depth > maxDepth {
		return Value{}, tooDeep(line)
	}

	b.expandedBytes += bytesPerValue
	switch n := node.(type) {
	case *ast.NullNode:
		return newNull(line), nil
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

func (b *treeBuilder) buildScalar(text string, line int) Value {
	b.expandedBytes += len(text)
	return newScalar(text, line)
}

func (b *treeBuilder) buildAnchor(node *ast.AnchorNode, depth int) (Value, error) {
	bytesBefore := b.expandedBytes
	v, err := b.build(node.Value, depth)
	if err != nil {
		return Value{}, err
	}
	b.defineAnchor(node.Name.GetToken().Value, v, b.expandedBytes-bytesBefore)
	return v, nil
}

func (b *treeBuilder) defineAnchor(name string, v Value, expandedBytes int) {
	if b.latest == nil {
		b.latest = map[string]int{}
	}
	b.anchors = append(b.anchors, anchor{name: name, value: v, expandedBytes: expandedBytes, previous: b.latest[name]})
	b.latest[name] = len(b.anchors)
}

// forgetAnchors forgets all but the first count anchors.
func (b *treeBuilder) forgetAnchors(count int) {
	for _, a := range slices.Backward(b.anchors[count:]) {
		b.latest[a.name] = a.previous
	}
	b.anchors = b.anchors[:count]
}

func (b *treeBuilder) resolveAlias(name string, line int) (Value, error) {
	position := b.latest[name]
	if position == 0 {
		return Value{}, errorAt(line, "", "*%s names no anchor above it; put it in quotes if it is text", name)
	}

	target := b.anchors[position-1]
	b.expandedBytes += target.expandedBytes
	if b.expandedBytes > maxExpandedBytes {
		const maxMB = maxExpandedBytes / 1_000_000
		return Value{}, errorAt(line, "", "aliases expand this to over %dMB; use fewer, or split it", maxMB)
	}
	return target.value, nil
}

func (b *treeBuilder) buildList(nodes []ast.Node, line, depth int) (Value, error) {
	if len(nodes) > maxItems {
		return Value{}, tooManyItems(line)
	}

	items := make([]Value, 0, len(nodes))
	for _, node := range nodes {
		item, err := b.build(node, depth+1)
		if err != nil {
			return Value{}, err
		}
		if isWordSplitAtColon(node) && item.memberCount() > 0 {
			pair := *item.parts
			item = newScalar(pair[0].text+":"+pair[1].text, int(item.line))
		}
		items = append(items, item)
	}
	return newCollection(kindList, items, line), nil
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

func (b *treeBuilder) buildObject(pairs []*ast.MappingValueNode, line, depth int) (Value, error) {
	parts := make([]Value, 0, 2*len(pairs))
	for _, pair := range pairs {
		key, value, err := b.buildMember(pair, depth+1)
		if err != nil {
			return Value{}, err
		}
		parts = append(parts, key, value)
	}
	return newMergedObject(parts, line)
}

func (b *treeBuilder) buildMember(pair *ast.MappingValueNode, depth int) (key, value Value, err error) {
	key, err = b.build(pair.Key, depth)
	if err != nil {
		return Value{}, Value{}, err
	}
	if pair.Key.IsMergeKey() {
		key.kind = kindMergeKey
	}
	value, err = b.build(pair.Value, depth)
	return key, value, err
}

// newMergedObject returns the object that has the given keys and values. It applies YAML's
// merge key, which adds the members of other objects that this one does not set itself.
// If several of them have the same key, the first one wins.
func newMergedObject(parts []Value, line int) (Value, error) {
	written := newCollection(kindObject, parts, line)
	if !slices.ContainsFunc(parts, func(v Value) bool { return v.kind == kindMergeKey }) {
		return written, nil
	}

	var merged, sources []Value
	isSet := map[string]bool{}
	for key, value := range written.members() {
		switch {
		case key.kind != kindMergeKey:
			isSet[key.text] = true
			merged = append(merged, *key, *value)
		case value.kind == kindList: // As in "<<: [*a, *b]".
			sources = append(sources, value.items()...)
		default: // As in "<<: *a".
			sources = append(sources, *value)
		}
	}

	for _, source := range sources {
		if source.kind != kindObject {
			return Value{}, written.errorf("<< takes a mapping, or a list of mappings")
		}
		merged = slices.Grow(merged, len(*source.parts))
		for key, value := range source.members() {
			if !isSet[key.text] {
				isSet[key.text] = true
				merged = append(merged, *key, *value)
			}
		}
	}
	return newCollection(kindObject, merged, line), nil
}
