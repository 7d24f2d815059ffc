package berth_test

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// expectFields requires the page to name each field of a struct, or else all that is inside it.
func expectFields(t *testing.T, page, prefix string, of reflect.Type) {
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-", strings.Contains(read(t, page), "`"+prefix+name+"`"):
		case field.Type.Kind() == reflect.Struct:
			expectFields(t, page, prefix+name+".", field.Type)
		default:
			t.Errorf("%s does not name %s%s", page, prefix, name)
		}
	}
}

func TestTheManualNamesEverySettingFieldAndCode(t *testing.T) {
	expectFields(t, "docs/settings.md", "", reflect.TypeFor[config.Config]())
	expectFields(t, "docs/settings.md", "", reflect.TypeFor[config.InstanceType]())
	expectFields(t, "docs/ec2.md", "", reflect.TypeFor[config.EC2]())
	expectFields(t, "docs/containers.md", "", reflect.TypeFor[container.Request]())
	manual := read(t, "docs/runbook.md") + read(t, "docs/containers.md")
	codes := regexp.MustCompile(`(?:Code|State) += "(\w+)"`).FindAllStringSubmatch(read(t, "lib/container/container.go"), -1)
	for _, code := range codes {
		if !strings.Contains(manual, "`"+code[1]+"`") {
			t.Errorf("the manual does not name %s", code[1])
		}
	}
	if len(codes) == 0 {
		t.Error("no codes were found")
	}
}

func TestTheExampleSettingsAreValid(t *testing.T) {
	for _, file := range []string{"docs/examples/berth.yaml", "docs/examples/ec2.yaml"} {
		if _, err := config.Parse([]byte(read(t, file))); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

// firstCells returns what is in backticks in the first column of the tables with a heading.
func firstCells(page, heading string) (names []string) {
	within := false
	for line := range strings.Lines(page) {
		cells := strings.Split(line, "|")
		if within = len(cells) > 2 && (within || strings.TrimSpace(cells[1]) == heading); within {
			for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cells[1], -1) {
				names = append(names, match[1])
			}
		}
	}
	return names
}

func hasField(of reflect.Type, path string) bool {
	first, rest, nested := strings.Cut(path, ".")
	for field := range of.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == first {
			return !nested || field.Type.Kind() == reflect.Struct && hasField(field.Type, rest)
		}
	}
	return false
}

func TestEverySettingAndFieldInTheManualExists(t *testing.T) {
	for _, table := range []struct {
		page, heading string
		of            reflect.Type
	}{
		{"docs/settings.md", "Setting", reflect.TypeFor[config.Config]()},
		{"docs/settings.md", "Key", reflect.TypeFor[config.InstanceType]()},
		{"docs/ec2.md", "Setting", reflect.TypeFor[config.EC2]()},
		{"docs/containers.md", "Field", reflect.TypeFor[container.Request]()},
	} {
		names := firstCells(read(t, table.page), table.heading)
		if len(names) == 0 {
			t.Errorf("%s has no table of %s", table.page, table.of)
		}
		for _, name := range names {
			if !hasField(table.of, name) {
				t.Errorf("%s names %s, which %s does not have", table.page, name, table.of)
			}
		}
	}
}

func TestTheManualHasTheCodesOfTheCodeAndNoOthers(t *testing.T) {
	find := func(pattern, text string) (all []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			all = append(all, match[1])
		}
		return all
	}
	source, page := read(t, "lib/container/container.go")+read(t, "lib/container/fixes.go"), read(t, "docs/containers.md")
	for kind, documented := range map[string][]string{
		"ReasonCode":  find("(?m)^### `(.+)`$", read(t, "docs/runbook.md")),
		"OutcomeCode": firstCells(page, "Outcome"),
	} {
		declared := slices.Sorted(slices.Values(find(kind+` += "(\w+)"`, source)))
		if slices.Sort(documented); len(declared) == 0 || !slices.Equal(declared, documented) {
			t.Errorf("of %s, the code has\n%v\nand the manual\n%v", kind, declared, documented)
		}
	}
}
