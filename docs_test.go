package berth_test

import (
	"os"
	"reflect"
	"regexp"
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
