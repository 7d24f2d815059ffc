package berth_test

// These tests enforce which package may import which. docs/architecture.md explains the layout.

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const modulePrefix = "github.com/berth-dispatch/berth/"

// The directories that the rules name, from the root of the module.
const (
	coreDir    = "dispatcher/internal/core"
	stepDir    = "dispatcher/internal/core/step"
	explainDir = "dispatcher/internal/explain"
	faceDir    = "dispatcher/internal/face"
	storeDir   = "dispatcher/internal/store"
)

// protocolDir is a layer of its own, so that lib can use its packages without making them public.
const protocolDir = "internal/protocol"

// layers lists the top-level directories, and then protocolDir. A package may import from its own layer and from later ones.
var layers = []string{"cmd", "dispatcher", "scheduler", "worker", "cloud", "config", "internal", "lib", protocolDir}

// testHelpers lists the packages that only tests may import. They are no part of the program.
var testHelpers = []string{"lib/realpart", coreDir + "/coretest"}

// loadPackages loads packages without their tests, so no rule applies to a test.
func loadPackages(t *testing.T, mode packages.LoadMode, patterns ...string) []*packages.Package {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | mode}, patterns...)
	if err != nil {
		t.Fatalf("loading %v: %v", patterns, err)
	}
	if packages.PrintErrors(loaded) > 0 || len(loaded) == 0 {
		t.Fatalf("loading %v found errors, or no packages", patterns)
	}
	return loaded
}

// dirOf returns the directory of an import path, or false if the path is not below this module's root.
func dirOf(importPath string) (string, bool) { return strings.CutPrefix(importPath, modulePrefix) }

func isWithin(dir, parent string) bool { return dir == parent || strings.HasPrefix(dir, parent+"/") }

// layerOf returns a directory's position in layers, or -1.
func layerOf(dir string) int {
	if isWithin(dir, protocolDir) {
		return slices.Index(layers, protocolDir)
	}
	return slices.IndexFunc(layers, func(layer string) bool { return isWithin(dir, layer) })
}

// corePartOf returns the directory directly below the core's that contains dir, or "" if there is none.
func corePartOf(dir string) string {
	below, ok := strings.CutPrefix(dir, coreDir+"/")
	if !ok {
		return ""
	}
	name, _, _ := strings.Cut(below, "/")
	return coreDir + "/" + name
}

// whyForbidden says why the package in one directory may not import the one in another, or returns "" if it may.
func whyForbidden(importer, imported string) string {
	part := corePartOf(importer)
	importsAnotherPart := part != "" && isWithin(imported, coreDir) && !isWithin(imported, part) && imported != stepDir
	bypassesService := isWithin(importer, faceDir) && (isWithin(imported, storeDir) || isWithin(imported, coreDir))
	switch {
	case layerOf(imported) < layerOf(importer):
		return "imports must point down the layers: " + strings.Join(layers, ", ")
	case imported == "worker/agent" && !isWithin(importer, "cmd"):
		return "only cmd may import the agent"
	case slices.Contains(testHelpers, imported):
		return "only tests may import a package of test helpers"
	case importsAnotherPart:
		return "the parts of the core share only package step; let package core pass on what one needs from another"
	case bypassesService:
		return "a face must reach the store and the core through package service, which authorises and validates"
	default:
		return ""
	}
}

func TestImportsFollowTheLayout(t *testing.T) {
	var dirs []string
	for _, p := range loadPackages(t, 0, "./...") {
		importer, ok := dirOf(p.PkgPath)
		if !ok {
			continue // This is the root package, which has only tests.
		}
		dirs = append(dirs, importer)
		if layerOf(importer) < 0 {
			t.Errorf("%s is in none of the layers %v", importer, layers)
		}
		for path := range p.Imports {
			imported, ok := dirOf(path)
			if !ok {
				continue
			}
			if why := whyForbidden(importer, imported); why != "" {
				t.Errorf("%s imports %s, but %s", importer, imported, why)
			}
		}
	}

	// A rule about a directory that has moved would pass without checking anything.
	for _, dir := range append([]string{coreDir, stepDir, faceDir, storeDir, "worker/agent"}, testHelpers...) {
		if !slices.Contains(dirs, dir) {
			t.Errorf("a rule names %s, but there is no such package", dir)
		}
	}
	parts := []string{"workload", "capacity", "placement", "forecast", "diagnosis", "accounting", "takeover"}
	for _, part := range parts {
		if !slices.Contains(dirs, coreDir+"/"+part) {
			t.Errorf("%s is not below %s, so the rule for the parts of the core misses it", part, coreDir)
		}
	}
}

func TestTheImportRulesForbidWhatTheyShould(t *testing.T) {
	tests := []struct {
		importer, imported string
		forbidden          bool
	}{
		{"scheduler", "worker", false},
		{"worker", "scheduler", true},
		{"lib/client", protocolDir + "/frame", false},
		{"lib/client", "internal/fit", true},
		{protocolDir + "/frame", "lib/wire", true},
		{"cmd/berth", "worker/agent", false},
		{"dispatcher", "worker/agent", true},
		{"cmd/berth", "lib/realpart", true},
		{coreDir, coreDir + "/coretest", true},

		{coreDir, coreDir + "/workload", false},
		{coreDir + "/workload", stepDir, false},
		{coreDir + "/workload", coreDir + "/workload/graph", false},
		{coreDir + "/workload", explainDir, false},
		{coreDir + "/workload", coreDir + "/capacity", true},
		{coreDir + "/workload/graph", coreDir + "/capacity", true},
		{stepDir, coreDir + "/workload", true},

		{faceDir + "/tes", "dispatcher/internal/service", false},
		{faceDir + "/tes", storeDir, true},
		{faceDir + "/tes", coreDir + "/workload", true},
		{faceDir, coreDir, true},
	}
	for _, test := range tests {
		why := whyForbidden(test.importer, test.imported)
		if forbidden := why != ""; forbidden != test.forbidden {
			t.Errorf("%s importing %s: forbidden is %t (%q), want %t", test.importer, test.imported, forbidden, why, test.forbidden)
		}
	}
}
