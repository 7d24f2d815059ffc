package config_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/document"
)

const cleanSettings = `auth: none
runtime: docker
retention: 24h
cloud:
  driver: ec2
  ec2: {image_id: ami-A, volume: {size: 40GB, type: gp2}, agents: {arm64: {file: /Berth}}}
pool: {max_nodes: 4}
dependencies: {gates: {Ready: [/bin/ready, -q]}}
instance_types: [{name: m6i.large, arch: amd64, memory: 8GiB}]
owners: {Ann: {defaults: {arch: arm64, spot: true}}}
`

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	want, err := config.Parse([]byte(cleanSettings))
	if _, kept := want.Owners["Ann"]; err != nil || !kept || want.Dependencies.Gates["Ready"] == nil || want.Cloud.EC2.Agents["arm64"].File != "/Berth" {
		t.Fatalf("got %+v, %v", want, err)
	}
	for name, changes := range map[string][]string{
		"a mark and CRLF":   {"auth", "\ufeffauth", "\n", "\r\n"},
		"the case of keys":  {"cloud", "Cloud", "max_nodes", "MAX_NODES", "driver", "Driver"},
		"the case of words": {"none", "None", "docker", "Docker", "ec2", "EC2", "gp2", "GP2", "amd64", "AMD64", "arm64", "ARM64", "true", "TRUE"},
		"units":             {"24h", "1d", "40GB", "40 G", "8GiB", "8Gi"},
		"numbers in quotes": {"nodes: 4", `nodes: "4"`},
		"one string":        {"[/bin/ready, -q]", "/bin/ready -q"},
	} {
		if got, err := config.Parse([]byte(strings.NewReplacer(changes...).Replace(cleanSettings))); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %v %s", name, err, cmp.Diff(want, got))
		}
	}
}

// Whatever is refused has a place in the file, and whatever is accepted can be shown and read again.
func FuzzParse(f *testing.F) {
	f.Add(cleanSettings)
	f.Add("defaults: &d {cpus: 2}\nowners:\n  a: {defaults: {<<: *d}}\nstorage:\n  allow:\n  - /data\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := config.Parse([]byte(text))
		if err != nil {
			if problem, ok := errors.AsType[*document.Error](err); !ok || problem.Problem == "" {
				t.Errorf("the refusal is %#v", err)
			}
			return
		}
		shown, _ := json.Marshal(c) // a failure shows below
		values, err := document.ParseJSON(shown)
		var again config.Config
		if err != nil || document.Decode(values[0], &again) != nil || again.Check() != nil || again.Pool != c.Pool {
			t.Errorf("%s is read again as %+v (%v)", shown, again, err)
		}
	})
}
