package service

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/lib/api"
)

// fillEverySetting gives every field under a value a non-zero value, so that none is omitted when it is encoded.
func fillEverySetting(value reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for _, field := range value.Fields() {
			fillEverySetting(field)
		}
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fillEverySetting(value.Elem())
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fillEverySetting(value.Index(0))
	case reflect.Map:
		key := reflect.New(value.Type().Key()).Elem()
		item := reflect.New(value.Type().Elem()).Elem()
		fillEverySetting(key)
		fillEverySetting(item)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, item)
	case reflect.String:
		value.SetString("set")
	case reflect.Bool:
		value.SetBool(true)
	default:
		value.Set(reflect.ValueOf(1000).Convert(value.Type()))
	}
}

// The file is what the first release replies when every setting has a value.
// Released clients fail on any other key or form, so do not update it. Settings
// that are added later get a value here too, and must stay out of the reply.
func TestSettingsKeepToTheReleasedKeysAndForms(t *testing.T) {
	released, err := os.ReadFile("testdata/released_settings.json")
	if err != nil {
		t.Fatal(err)
	}
	svc := newService(t, "")
	fillEverySetting(reflect.ValueOf(svc.parts.Config).Elem())

	reply, err := svc.Settings(callerWith(api.Viewer), false)
	if err != nil {
		t.Fatal(err)
	}
	indented, err := json.MarshalIndent(reply, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(released), string(indented)+"\n"); diff != "" {
		t.Errorf("the reply differs from the released one (-want +got):\n%s", diff)
	}
}

func TestReleasedClientsGetTheTypesAndTheImageThatTheyRequire(t *testing.T) {
	svc := newService(t, "cloud: {driver: ec2}")
	svc.parts.Driver.SameMachine = false
	reply, err := svc.Settings(callerWith(api.Viewer), false)
	if err != nil {
		t.Fatal(err)
	}
	shown, err := config.Parse(reply)
	if err != nil || len(shown.InstanceTypes) == 0 || shown.Cloud.EC2.ImageID == "" {
		t.Errorf("got %s (%v), want a type and an image", reply, err)
	}
}

// A path that names a whole struct would show any field that is later added to it.
func TestEveryListedPathNamesOneSetting(t *testing.T) {
	for _, path := range slices.Concat(releasedSettings(), laterSettings(), placeholderSettings()) {
		settingType := reflect.TypeFor[config.Config]()
		for step := range strings.SplitSeq(path, ".") {
			settingType = typeUnder(settingType, step)
			if settingType == nil {
				t.Fatalf("%s: there is no setting %q", path, step)
			}
		}
		for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, settingType.Kind()) {
			settingType = settingType.Elem()
		}
		if settingType.Kind() == reflect.Struct {
			t.Errorf("%s names a group of settings; list each of them instead", path)
		}
	}
}

// typeUnder returns the type that one step of a path leads to, or nil if it leads nowhere.
func typeUnder(parent reflect.Type, step string) reflect.Type {
	if parent.Kind() == reflect.Pointer {
		return typeUnder(parent.Elem(), step)
	}
	if step == everyItem {
		return parent.Elem()
	}
	for field := range parent.Fields() {
		if jsonKey(field) == step {
			return field.Type
		}
	}
	return nil
}

func TestLaterSettingsAreShownOnRequestAndUnlistedOnesNever(t *testing.T) {
	type pool struct {
		Released int    `json:"released"`
		Later    int    `json:"later"`
		Unlisted string `json:"unlisted"`
	}
	type settings struct {
		Database string          `json:"database"`
		Pools    map[string]pool `json:"pools"`
	}
	view := settingsView{
		released:     settingPaths{"pools.*.released"},
		later:        settingPaths{"pools.*.later"},
		placeholders: settingPaths{"database"},
	}
	actual := settings{Database: "secret", Pools: map[string]pool{"a": {Released: 1, Later: 2, Unlisted: "secret"}}}
	defaults := settings{Database: "default"}

	for all, want := range map[bool]string{
		false: `{"database":"default","pools":{"a":{"released":1}}}`,
		true:  `{"database":"default","pools":{"a":{"released":1,"later":2}}}`,
	} {
		got, err := encodeSettings(view, actual, defaults, all)
		if err != nil || string(got) != want {
			t.Errorf("with all=%t, got %s, %v; want %s", all, got, err, want)
		}
	}
}
