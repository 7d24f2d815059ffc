package compat_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// apidiff follows an alias only inside the package that declares it. It therefore reports a renamed type
// as a change in every other package that exposes the type.
const renameAdvice = `To give a clearer name to a type that other packages expose, keep the released name as the ` +
	`definition, and declare the new name as an alias: "type New = Old".`

func TestGoAPIIsCompatible(t *testing.T) {
	forEachRelease(t, func(t *testing.T, sourceDir string) {
		changes := incompatibleChanges(t, sourceDir, checkoutDir)
		if len(changes) > 0 {
			t.Errorf("these changes break programs that import the release:\n%s\n%s",
				strings.Join(changes, "\n"), renameAdvice)
		}
	})
}

// A check that compared nothing would pass too, so this test shows that the check can fail.
func TestIncompatibleChangesAreFound(t *testing.T) {
	before := writeModule(t, map[string]string{
		"kept":            "type Key struct{ Name string }; func Removed() {}",
		"removed":         "",
		"internal/hidden": "",
	})
	after := writeModule(t, map[string]string{
		"kept": "type Key struct{ Name string; Tags []string }; func Added() {}",
	})

	got := incompatibleChanges(t, before, after)
	want := []string{
		"./kept.Key: old is comparable, new is not",
		"./kept.Removed: removed",
		"package example.test/removed: removed",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the changes %q, want %q", got, want)
	}
}

// incompatibleChanges compares two versions of a module, and describes each change that could stop
// an importer from compiling.
func incompatibleChanges(t *testing.T, oldDir, newDir string) []string {
	t.Helper()
	report := apidiff.ModuleChanges(loadPublicAPI(t, oldDir), loadPublicAPI(t, newDir))

	var messages []string
	for _, change := range report.Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	slices.Sort(messages)
	return messages
}

// loadPublicAPI returns the types of the packages in dir that another module can import.
func loadPublicAPI(t *testing.T, dir string) *apidiff.Module {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{
		Context: t.Context(),
		Dir:     dir,
		Mode:    packages.NeedName | packages.NeedFiles | packages.NeedModule | packages.NeedTypes,
	}, "./...")
	if err != nil {
		t.Fatalf("cannot load the packages in %s: %v", dir, err)
	}
	if packages.PrintErrors(loaded) > 0 {
		t.Fatalf("the packages in %s do not compile", dir)
	}

	var module apidiff.Module
	for _, pkg := range loaded {
		if isImportable(pkg) {
			module.Path = pkg.Module.Path
			module.Packages = append(module.Packages, pkg.Types)
		}
	}
	if len(module.Packages) == 0 {
		t.Fatalf("%s has no importable packages", dir)
	}
	return &module
}

func isImportable(pkg *packages.Package) bool {
	isInternal := slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal")
	hasOnlyTests := len(pkg.GoFiles) == 0
	return pkg.Name != "main" && !isInternal && !hasOnlyTests
}

// writeModule creates a module from the declarations of each of its packages, and returns its directory.
func writeModule(t *testing.T, declarationsByPackage map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "go.mod"), "module example.test\n")
	for path, declarations := range declarationsByPackage {
		source := "package " + filepath.Base(path) + "\n" + declarations
		writeFile(t, filepath.Join(dir, path, "source.go"), source)
	}
	return dir
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
