package berth_test

// These tests keep the files that operators deploy on AWS in step with the code.

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const (
	policyFile   = "config/deploy/iam-policy.json"
	templateFile = "config/deploy/cloudformation.yaml"
)

// findActions returns the IAM actions in a text, such as "ec2:RunInstances", sorted and
// without repeats. The pattern's two groups must capture the service and the operation.
func findActions(pattern, text string) []string {
	var actions []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		actions = append(actions, match[1]+":"+match[2])
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}

func TestThePolicyAllowsWhatTheDriverCallsAndNoMore(t *testing.T) {
	files, err := filepath.Glob("cloud/ec2/*.go")
	if err != nil {
		t.Fatal(err)
	}
	// The driver never calls CreateTags, but a launch with tags needs that permission too.
	source := " d.ec2.CreateTags,"
	for _, file := range files {
		source += read(t, file)
	}

	// The driver makes every call in the form call(ctx, d, d.ec2.RunInstances, input).
	called := findActions(` [cd]\.(ec2|pricing)\.(\w+),`, source)
	allowed := findActions(`"(ec2|pricing):(\w+)"[,\n]`, read(t, policyFile))
	if diff := cmp.Diff(called, allowed); diff != "" {
		t.Errorf("what the driver calls (-) and what %s allows (+) differ:\n%s", policyFile, diff)
	}
}

// A stackTemplate is the part of the CloudFormation template that the tests read.
type stackTemplate struct {
	Resources map[string]struct {
		Properties struct {
			Policies []struct{ PolicyDocument any }
		}
	}
	Outputs struct {
		// Value holds the arguments of a !Join. The first is the text of the settings.
		Settings struct{ Value []any }
	}
}

func readTemplate(t *testing.T) stackTemplate {
	t.Helper()
	// Two of CloudFormation's references get the values that the policy file has in their place.
	// The other tags are dropped, which leaves plain YAML.
	removeTags := strings.NewReplacer(
		"!Ref Cluster", "berth",
		"!GetAtt NodeRole.Arn", "arn:aws:iam::*:role/berth-node",
		"!Ref ", "",
		"!Sub", "",
		"!Join ", "",
	)
	asJSON, err := yaml.YAMLToJSON([]byte(removeTags.Replace(read(t, templateFile))))
	if err != nil {
		t.Fatalf("%s: %v", templateFile, err)
	}
	var template stackTemplate
	if err := json.Unmarshal(asJSON, &template); err != nil {
		t.Fatalf("%s: %v", templateFile, err)
	}
	return template
}

func TestTheTemplateHasTheSamePolicy(t *testing.T) {
	var policy any
	if err := json.Unmarshal([]byte(read(t, policyFile)), &policy); err != nil {
		t.Fatalf("%s: %v", policyFile, err)
	}
	inTemplate := readTemplate(t).Resources["DispatcherRole"].Properties.Policies[0].PolicyDocument
	if diff := cmp.Diff(policy, inTemplate); diff != "" {
		t.Errorf("%s (-) and %s (+) differ:\n%s", policyFile, templateFile, diff)
	}
}

func TestTheTemplateOutputsValidSettings(t *testing.T) {
	output := readTemplate(t).Outputs.Settings.Value[0].(string)
	text := regexp.MustCompile(`\$\{.*?\}`).ReplaceAllString(output, "x")
	settings, err := config.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	if settings.Cloud.Driver != config.DriverEC2 {
		t.Errorf("cloud.driver is %q, want %q", settings.Cloud.Driver, config.DriverEC2)
	}
}

func TestTheTemplatePassesCfnLint(t *testing.T) {
	lint := exec.CommandContext(t.Context(), realpart.Need(t, "cfn-lint"), templateFile)
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
