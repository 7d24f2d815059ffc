package config_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

const ec2WithImage = "cloud: {driver: ec2, ec2: {image_id: i}}\n"

func TestInstanceTypesAreNamesOrPatterns(t *testing.T) {
	c, err := config.Parse([]byte(ec2WithImage + `
instance_types: [c6i.large, m7g.*, {name: "r6i.*", max_cpus: 32}]
defaults: {instance_types: [m7g.large, "*.xlarge"]}`))
	if err != nil {
		t.Fatal(err)
	}
	want := []config.InstanceType{{Name: "c6i.large"}, {Name: "m7g.*"}, {Name: "r6i.*", MaxCPUs: 32 * container.CPU}}
	if diff := cmp.Diff(want, c.InstanceTypes); diff != "" {
		t.Error(diff)
	}
}

func TestALocalTypeWithASizeMayHaveAnyName(t *testing.T) {
	c, err := config.Parse([]byte(`instance_types: [{name: "big[1]", cpus: 1, memory: 1GiB}]`))
	if err != nil || c.HasTypePatterns() {
		t.Errorf("got %+v, %v; want one plain type", c.InstanceTypes, err)
	}
}

func TestBadPatterns(t *testing.T) {
	for _, test := range []struct{ file, want string }{
		{`instance_types: [m7i.*]`, `instance_types[0].name: "m7i.*" is a pattern, and the local driver has no catalogue`},
		{ec2WithImage + `instance_types: ["m[67"]`, `instance_types[0].name: "m[67" is not a pattern`},
		{ec2WithImage + `instance_types: [{name: m7i.*, price: 1}]`, `instance_types[0].price: differs between the types`},
		{ec2WithImage + `instance_types: [{name: m7i.large, max_cpus: 4}]`, `max_cpus: applies only to a pattern`},
		{ec2WithImage + `instance_types: [{name: m7i.*, max_cpus: 0}]`, `max_cpus: must be more than 0`},
		{
			ec2WithImage + "instance_types: [m7i.*]\ndefaults: {instance_types: [c7i.large]}",
			`defaults.instance_types: "c7i.large" matches no configured instance type`,
		},
	} {
		if _, err := config.Parse([]byte(test.file)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q:\n got %v\nwant %s", test.file, err, test.want)
		}
	}
}
