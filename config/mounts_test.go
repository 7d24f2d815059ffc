package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/container"
)

const offeredMounts = "mounts: {reference: {path: /mnt/ref}, private: {path: /mnt/private, owners: [ann]}}\n"

func TestMountsTakeTheirDefaults(t *testing.T) {
	c, err := config.Parse([]byte(offeredMounts + `
defaults: {mounts: [{name: reference}]}
owners: {ann: {defaults: {mounts: [{name: private, path: /mine}]}}, bob: {defaults: {mounts: []}}}
`))
	if err != nil {
		t.Fatal(err)
	}
	tests := []struct {
		owner       string
		given, want []container.Mount
	}{
		{"eve", nil, []container.Mount{{Name: "reference", Path: "/mnt/ref"}}},
		{"ann", nil, []container.Mount{{Name: "private", Path: "/mine"}}},
		{"bob", nil, nil},
		{"ann", []container.Mount{}, nil},
		{"ann", []container.Mount{{Name: "private"}}, []container.Mount{{Name: "private", Path: "/mnt/private"}}},
	}
	for _, test := range tests {
		request := container.Request{Owner: test.owner, Mounts: test.given}
		c.Fill(&request)
		if !slices.Equal(request.Mounts, test.want) {
			t.Errorf("%+v: got %+v", test, request.Mounts)
		}
	}
}

func TestWrongMountsAreRefused(t *testing.T) {
	tests := map[string]string{
		"mounts: {a: {}}":                                                                        "mounts.a.path: required",
		"mounts: {a: {path: mnt}}":                                                               "mounts.a.path: \"mnt\" is not an absolute path",
		"mounts: {a: {path: /}}":                                                                 "mounts.a.path",
		"mounts: {'a:b': {path: /mnt}}":                                                          "is not the name of a mount",
		"mounts: {a: {path: /mnt, owners: ['*']}}":                                               "leave out owners",
		"state_dir: /srv/berth\nmounts: {a: {path: /srv}}":                                       "holds state_dir",
		"defaults: {mounts: [{name: a}]}":                                                        "defaults.mounts[0].name: there is no mount",
		offeredMounts + "defaults: {mounts: [{name: private}]}":                                  "allows only ann",
		offeredMounts + "owners: {bob: {defaults: {mounts: [{name: private}]}}}":                 "owners.bob.defaults.mounts[0].name",
		offeredMounts + "defaults: {mounts: [{name: reference}, {name: reference, path: /mnt}]}": "defaults.mounts[1].path",
	}
	for text, want := range tests {
		if _, err := config.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one that says %q", text, err, want)
		}
	}
}
