package berth_test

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

func found(pattern, text string) []string {
	var all []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, strings.Join(match[1:], ":"))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestThePolicyAllowsWhatTheDriverCallsAndNoMore(t *testing.T) {
	files, _ := filepath.Glob("cloud/ec2/*.go")
	source := " d.ec2.CreateTags," // a launch with tags needs it too
	for _, file := range files {
		source += read(t, file)
	}
	calls, allowed := found(` [cd]\.(ec2|pricing)\.(\w+),`, source), found(`"(ec2|pricing):(\w+)"[,\n]`, read(t, policyFile))
	if diff := cmp.Diff(calls, allowed); diff != "" {
		t.Error(diff)
	}
}

func TestTheTemplateHoldsThePolicyAndValidSettings(t *testing.T) {
	var (
		policy   any
		template struct {
			Resources map[string]struct {
				Properties struct {
					Policies []struct{ PolicyDocument any }
				}
			}
			Outputs struct{ Settings struct{ Value []any } }
		}
	)
	text := strings.NewReplacer("!Ref Cluster", "berth", "!GetAtt NodeRole.Arn", "arn:aws:iam::*:role/berth-node", "!Ref ", "", "!Sub", "", "!Join ", "")
	asJSON, err := yaml.YAMLToJSON([]byte(text.Replace(read(t, templateFile))))
	if err != nil || json.Unmarshal(asJSON, &template) != nil || json.Unmarshal([]byte(read(t, policyFile)), &policy) != nil {
		t.Fatalf("they cannot be read (%v)", err)
	}
	if diff := cmp.Diff(policy, template.Resources["DispatcherRole"].Properties.Policies[0].PolicyDocument); diff != "" {
		t.Error(diff)
	}
	settings := regexp.MustCompile(`\$\{.*?\}`).ReplaceAllString(template.Outputs.Settings.Value[0].(string), "x")
	if c, err := config.Parse([]byte(settings)); err != nil || c.Cloud.Driver != config.DriverEC2 {
		t.Errorf("%s: %v", settings, err)
	}
}

func TestTheTemplatePassesCfnLint(t *testing.T) {
	if output, err := exec.CommandContext(t.Context(), realpart.Need(t, "cfn-lint"), templateFile).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
