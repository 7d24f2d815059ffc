package berth_test

// These tests keep the manual and the code in step. Whoever adds a setting, a request
// field or a code must document it, and whoever removes one must take it out of the manual.
// They also check that the index lists every page, and that links lead somewhere.

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	indexPage      = "docs/README.md"
	settingsPage   = "docs/settings.md"
	ec2Page        = "docs/ec2.md"
	containersPage = "docs/containers.md"
	runbookPage    = "docs/runbook.md"
)

// A fieldTable is the part of the manual that documents the fields of one struct.
type fieldTable struct {
	page       string
	heading    string // The heading of the table's first column.
	structType reflect.Type
}

func fieldTables() []fieldTable {
	return []fieldTable{
		{settingsPage, "Setting", reflect.TypeFor[config.Config]()},
		{settingsPage, "Key", reflect.TypeFor[config.InstanceType]()},
		{ec2Page, "Setting", reflect.TypeFor[config.EC2]()},
		{containersPage, "Field", reflect.TypeFor[container.Request]()},
	}
}

func TestTheManualNamesEverySettingFieldAndCode(t *testing.T) {
	for _, table := range fieldTables() {
		for _, name := range undocumentedFields(read(t, table.page), "", table.structType) {
			t.Errorf("%s does not name %s", table.page, name)
		}
	}

	manual := read(t, runbookPage) + read(t, containersPage)
	for _, typeName := range []string{"State", "ReasonCode", "OutcomeCode"} {
		for _, code := range declaredCodes(t, typeName) {
			if !strings.Contains(manual, "`"+code+"`") {
				t.Errorf("the manual does not name the %s %s", typeName, code)
			}
		}
	}
}

func TestEverySettingAndFieldInTheManualExists(t *testing.T) {
	for _, table := range fieldTables() {
		names := namesInFirstColumn(read(t, table.page), table.heading)
		if len(names) == 0 {
			t.Errorf("%s has no table of %s whose first column is headed %q", table.page, table.structType, table.heading)
		}
		for _, name := range names {
			if !hasField(table.structType, name) {
				t.Errorf("%s names %s, which %s does not have", table.page, name, table.structType)
			}
		}
	}
}

func TestTheManualListsExactlyTheDeclaredCodes(t *testing.T) {
	documentedCodes := map[string][]string{
		"ReasonCode":  findAll("(?m)^### `(.+)`$", read(t, runbookPage)),
		"OutcomeCode": namesInFirstColumn(read(t, containersPage), "Outcome"),
	}
	for typeName, documented := range documentedCodes {
		slices.Sort(documented)
		declared := declaredCodes(t, typeName)
		if !slices.Equal(declared, documented) {
			t.Errorf("the values of %s differ\nin the code:   %v\nin the manual: %v", typeName, declared, documented)
		}
	}
}

func TestTheExampleSettingsAreValid(t *testing.T) {
	for _, file := range []string{"docs/examples/berth.yaml", "docs/examples/ec2.yaml"} {
		if _, err := config.Parse([]byte(read(t, file))); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	listed := relativeLinks(read(t, indexPage))
	for _, page := range manualPages(t) {
		if page != indexPage && !slices.Contains(listed, filepath.Base(page)) {
			t.Errorf("%s does not link to %s", indexPage, page)
		}
	}
}

func TestEveryRelativeLinkInTheManualResolves(t *testing.T) {
	for _, page := range append(manualPages(t), "README.md") {
		for _, link := range relativeLinks(read(t, page)) {
			file, anchor, hasAnchor := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}

			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
				continue
			}
			if hasAnchor && !slices.Contains(headingAnchors(read(t, target)), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, link, target)
			}
		}
	}
}

// manualPages returns the paths of the pages in docs, including the index.
func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	if len(pages) == 0 {
		t.Fatal("docs has no pages")
	}
	return pages
}

// relativeLinks returns the targets of a page's links and images, except those that are full URLs.
func relativeLinks(page string) []string {
	targets := findAll(`\]\(([^)\s]+)`, withoutCodeBlocks(page))
	return slices.DeleteFunc(targets, func(target string) bool { return strings.Contains(target, "://") })
}

// headingAnchors returns the anchors that GitHub gives to a page's headings. An anchor is the
// heading in lower case, without punctuation, and with hyphens for spaces. If headings repeat,
// the later anchors end in -1, -2 and so on.
func headingAnchors(page string) []string {
	punctuation := regexp.MustCompile(`[^\pL\pN_ -]`)
	timesSeen := map[string]int{}

	var anchors []string
	for _, heading := range findAll(`(?m)^#+ (.+)$`, withoutCodeBlocks(page)) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading), "")
		anchor := strings.ReplaceAll(words, " ", "-")
		if repeats := timesSeen[anchor]; repeats > 0 {
			anchors = append(anchors, fmt.Sprintf("%s-%d", anchor, repeats))
		} else {
			anchors = append(anchors, anchor)
		}
		timesSeen[anchor]++
	}
	return anchors
}

// withoutCodeBlocks removes fenced code, in which a comment can look like a heading and a call like a link.
func withoutCodeBlocks(page string) string {
	return regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(page, "")
}

// undocumentedFields returns the fields of a struct that a page does not name in backticks.
// A nested struct counts as documented if the page names it, or names every field in it.
func undocumentedFields(page, prefix string, structType reflect.Type) []string {
	var missing []string
	for field := range structType.Fields() {
		name := jsonName(field)
		if name == "-" || strings.Contains(page, "`"+prefix+name+"`") {
			continue
		}
		if field.Type.Kind() == reflect.Struct {
			missing = append(missing, undocumentedFields(page, prefix+name+".", field.Type)...)
		} else {
			missing = append(missing, prefix+name)
		}
	}
	return missing
}

// hasField reports whether a struct has the field with a dotted path such as "pool.max_nodes".
func hasField(structType reflect.Type, path string) bool {
	first, rest, nested := strings.Cut(path, ".")
	for field := range structType.Fields() {
		if jsonName(field) != first {
			continue
		}
		if !nested {
			return true
		}
		return field.Type.Kind() == reflect.Struct && hasField(field.Type, rest)
	}
	return false
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// declaredCodes returns the sorted values of the constants of one type in lib/container.
// Reflection cannot list constants, so it searches the source for `Name TypeName = "value"`.
func declaredCodes(t *testing.T, typeName string) []string {
	t.Helper()
	files, err := filepath.Glob("lib/container/*.go")
	if err != nil {
		t.Fatal(err)
	}

	var codes []string
	for _, file := range files {
		codes = append(codes, findAll(typeName+` += "(\w+)"`, read(t, file))...)
	}
	if len(codes) == 0 {
		t.Fatalf("lib/container declares no constants of type %s", typeName)
	}
	slices.Sort(codes)
	return codes
}

// namesInFirstColumn returns whatever is in backticks in the first column of the Markdown
// tables whose first column has the given heading.
func namesInFirstColumn(page, heading string) []string {
	var names []string
	inTable := false
	for line := range strings.Lines(page) {
		cells := strings.Split(line, "|")
		isTableRow := len(cells) > 2
		if !isTableRow {
			inTable = false
			continue
		}

		firstCell := strings.TrimSpace(cells[1])
		if firstCell == heading {
			inTable = true
		}
		if inTable {
			names = append(names, findAll("`([^`]+)`", firstCell)...)
		}
	}
	return names
}

// findAll returns the first capture group of every match of a regular expression.
func findAll(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
