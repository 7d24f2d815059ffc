package berth_test

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const module = "github.com/berth-dispatch/berth/"

// Imports point down this list.
var layers = []string{"cmd", "dispatcher", "scheduler", "worker", "cloud", "config", "internal", "lib"}

// The core is the step and all of this module that it imports. It may import
// nothing else but these, none of which it can do I/O with.
var pure = []string{
	"bytes", "cmp", "container/heap", "context", "crypto/sha256", "crypto/subtle", "encoding", "encoding/base64", "encoding/binary", "encoding/hex", "encoding/json",
	"errors", "fmt", "io", "iter", "maps", "math", "math/rand/v2", "net", "net/netip", "net/url", "path", "reflect", "regexp", "slices", "strconv",
	"strings", "time", "unicode/utf16", "unicode/utf8", "golang.org/x/time/rate",
	"golang.org/x/text/encoding/unicode", "golang.org/x/text/transform",
	"github.com/agnivade/levenshtein", "github.com/distribution/reference", "github.com/dustin/go-humanize",
	"github.com/goccy/go-yaml", "github.com/goccy/go-yaml/ast", "github.com/goccy/go-yaml/lexer", "github.com/goccy/go-yaml/parser",
	"github.com/goccy/go-yaml/token", "github.com/xhit/go-str2duration/v2",
}

// Of some of those it may call only these functions, and of the rate limiter only the methods that are given the time.
var onlyThese = map[string][]string{
	"context":                       {},
	"io":                            {},
	"time":                          {},
	"net":                           {"SplitHostPort"},
	"fmt":                           {"Errorf", "Sprint", "Sprintf"},
	"maps":                          {"Copy", "Equal", "Keys"},
	"math/rand/v2":                  {"New", "NewChaCha8"},
	"github.com/dustin/go-humanize": {"IBytesN", "ParseBytes"},
	"golang.org/x/time/rate":        {"NewLimiter", "AllowN", "Burst", "Limit", "SetLimitAt", "TokensAt"},
}

func load(t *testing.T, mode packages.LoadMode, patterns ...string) []*packages.Package {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | mode}, patterns...)
	if err != nil || packages.PrintErrors(loaded) > 0 || len(loaded) == 0 {
		t.Fatalf("loading %v: %v", patterns, err)
	}
	return loaded
}

func layerOf(path string) int {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, module), "/")
	return slices.Index(layers, top)
}

func TestImportsPointDown(t *testing.T) {
	for _, p := range load(t, 0, "./...") {
		if !strings.HasPrefix(p.PkgPath, module) {
			continue // this test
		}
		if layerOf(p.PkgPath) < 0 {
			t.Errorf("%s is in none of the layers %v", p.PkgPath, layers)
		}
		for path := range p.Imports {
			switch {
			case !strings.HasPrefix(path, module):
			case layerOf(path) < layerOf(p.PkgPath):
				t.Errorf("%s imports %s, which is above it", p.PkgPath, path)
			case path == module+"worker/agent" && layerOf(p.PkgPath) != 0:
				t.Errorf("%s imports the agent, which only cmd may", p.PkgPath)
			case path == module+"lib/realpart":
				t.Errorf("%s imports realpart, which only tests may", p.PkgPath)
			}
		}
	}
}

func corePackages(t *testing.T) []string {
	var core []string
	packages.Visit(load(t, packages.NeedDeps, "./dispatcher/internal/core"), nil, func(p *packages.Package) {
		if strings.HasPrefix(p.PkgPath, module) {
			core = append(core, p.PkgPath)
		}
	})
	for _, name := range []string{"scheduler", "worker", "cloud"} {
		if !slices.Contains(core, module+name) {
			t.Fatalf("the core %v lacks %s", core, name)
		}
	}
	return core
}

func TestTheCoreIsPure(t *testing.T) {
	for _, p := range load(t, packages.NeedSyntax|packages.NeedTypes|packages.NeedTypesInfo, corePackages(t)...) {
		for path := range p.Imports {
			if !strings.HasPrefix(path, module) && !slices.Contains(pure, path) {
				t.Errorf("%s imports %s, which is not known to be free of I/O", p.PkgPath, path)
			}
		}
		for _, file := range p.Syntax {
			ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
				if fault := impurity(p.TypesInfo, node, stack); fault != "" {
					t.Errorf("%s: the core %s", p.Fset.Position(node.Pos()), fault)
				}
				return true
			})
		}
	}
}

func impurity(info *types.Info, node ast.Node, stack []ast.Node) string {
	switch n := node.(type) {
	case *ast.GoStmt, *ast.SelectStmt, *ast.ChanType:
		return "uses a goroutine or a channel"
	case *ast.RangeStmt:
		if _, isMap := info.TypeOf(n.X).Underlying().(*types.Map); isMap {
			return "depends on map order"
		}
	case *ast.SelectorExpr:
		f, ok := info.Uses[n.Sel].(*types.Func)
		if !ok || f.Pkg() == nil {
			break
		}
		path := f.Pkg().Path()
		allowed, limited := onlyThese[path]
		if limited && (f.Signature().Recv() == nil || strings.HasSuffix(path, "/rate")) && !slices.Contains(allowed, f.Name()) {
			return "calls " + f.FullName()
		}
		if f.FullName() == "maps.Keys" {
			if outer, ok := stack[len(stack)-2].(*ast.CallExpr); !ok || types.ExprString(outer.Fun) != "slices.Sorted" {
				return "depends on map order"
			}
		}
	}
	return ""
}
