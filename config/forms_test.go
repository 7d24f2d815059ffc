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
pool: {max_nodes: 4, strategy: cheap}
dependencies: {gates: {Ready: [/bin/ready, -q]}}
instance_types: [{name: m6i.large, arch: amd64, memory: 8GiB}]
owners: {Ann: {defaults: {arch: arm64, spot: true, instance_types: [m6i.*]}}}
`

// Settings mean the same however an editor or a person happened to write them.
func TestEquivalentSpellingsGiveTheSameSettings(t *testing.T) {
	want, err := config.Parse([]byte(cleanSettings))
	if err != nil {
		t.Fatal(err)
	}
	_, hasOwner := want.Owners["Ann"]
	if !hasOwner || want.Dependencies.Gates["Ready"] == nil || want.Cloud.EC2.Agents["arm64"].File != "/Berth" {
		t.Fatalf("names and paths should keep their case: got %+v", want)
	}

	// Each entry holds pairs of old and new text.
	for name, replacements := range map[string][]string{
		"byte order mark and CRLF": {"auth", "\ufeffauth", "\n", "\r\n"},
		"case of keys":             {"cloud", "Cloud", "max_nodes", "MAX_NODES", "driver", "Driver"},
		"case of keywords": {
			"none", "None", "docker", "Docker", "ec2", "EC2", "gp2", "GP2", "cheap", "Cheap",
			"amd64", "AMD64", "arm64", "ARM64", "true", "TRUE",
		},
		"units":                 {"24h", "1d", "40GB", "40 G", "8GiB", "8Gi"},
		"numbers in quotes":     {"nodes: 4", `nodes: "4"`},
		"command as one string": {"[/bin/ready, -q]", "/bin/ready -q"},
	} {
		text := strings.NewReplacer(replacements...).Replace(cleanSettings)
		got, err := config.Parse([]byte(text))
		if err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: %v %s", name, err, cmp.Diff(want, got))
		}
	}
}

// A rejected file gives a document.Error. Accepted settings survive a round trip through JSON.
func FuzzParse(f *testing.F) {
	f.Add(cleanSettings)
	f.Add("defaults: &d {cpus: 2}\nowners:\n  a: {defaults: {<<: *d}}\nstorage:\n  allow:\n  - /data\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := config.Parse([]byte(text))
		if err != nil {
			if problem, ok := errors.AsType[*document.Error](err); !ok || problem.Problem == "" {
				t.Errorf("the error is %#v, want a document.Error with a problem", err)
			}
			return
		}

		encoded, err := json.Marshal(c)
		if err != nil {
			t.Fatal(err)
		}
		values, err := document.ParseJSON(encoded)
		if err != nil {
			t.Fatalf("parsing %s: %v", encoded, err)
		}
		var decoded config.Config
		if err := document.Decode(values[0], &decoded); err != nil {
			t.Fatalf("decoding %s: %v", encoded, err)
		}
		decoded.Pool.IdleTimeoutGiven = c.Pool.IdleTimeoutGiven // it describes the file, and is not a setting
		if err := decoded.Check(); err != nil || decoded.Pool != c.Pool {
			t.Errorf("%s is read back as %+v (%v)", encoded, decoded, err)
		}
	})
}
