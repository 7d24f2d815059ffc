package tes

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/service"
	"github.com/berth-dispatch/berth/lib/container"
)

// FuzzParse checks that every bad task is refused as invalid. Any other kind of
// error would reach the client as an outage, which it would retry.
func FuzzParse(f *testing.F) {
	f.Add(`{"name": "a", "tags": {"a": "b"},
		"executors": [{"image": "ubuntu", "command": ["true"], "stdout": "/dev/null"}],
		"inputs": [{"path": "/in", "content": "x"}],
		"outputs": [{"path": "/out/*", "path_prefix": "/out", "url": "/data", "type": "DIRECTORY"}],
		"resources": {"cpu_cores": 2, "ram_gb": 0.5,
			"backend_parameters": {"GPUs": 1, "timeout": "60", "arch": "ARM64", "other": null}}}`)
	f.Add(`{"executors": [{"image": "a"}], "resources": {"disk_gb": 1e300}}`)

	f.Fuzz(func(t *testing.T, body string) {
		request, _, err := parseTask([]byte(body))
		if err != nil {
			if service.AsError(err).Kind != service.Invalid {
				t.Errorf("the refusal is %#v", err)
			}
			return
		}

		size := request.Resources
		hasNegative := size.CPUs < 0 || size.Memory < 0 || size.Disk < 0 || size.GPUs < 0 || request.Timeout < 0
		if hasNegative || len(request.Executors) == 0 || !json.Valid([]byte(request.Task)) {
			t.Errorf("it became %+v", request)
		}
	})
}

func TestPlacementRulesAreBackendParameters(t *testing.T) {
	parse := func(resources string) (container.Request, error) {
		request, _, err := parseTask([]byte(`{"executors": [{"image": "a", "command": ["true"]}],
			"resources": {"backend_parameters_strict": true, ` + resources + `}}`))
		return request, err
	}

	request, err := parse(`"backend_parameters": {"Kind": "align", "instance_types": "r6i.*, m6i.large", "spot_only": true}`)
	if err != nil {
		t.Fatal(err)
	}
	needs := request.Needs()
	if request.Kind != "align" || !needs.SpotOnly || needs.Types != "m6i.large,r6i.*" {
		t.Errorf("it became %+v", request)
	}

	for _, resources := range []string{
		`"backend_parameters": {"spot_only": "maybe"}`,
		`"backend_parameters": {"spot_only": "true"}, "preemptible": false`,
	} {
		_, err := parse(resources)
		if err == nil || service.AsError(err).Field != "resources.backend_parameters.spot_only" {
			t.Errorf("%s: got %v, want a refusal of spot_only", resources, err)
		}
	}
}

func TestRetryIsThreeBackendParameters(t *testing.T) {
	request, _, err := parseTask([]byte(`{"executors": [{"image": "a", "command": ["true"]}], "resources": {
		"backend_parameters": {"retry_max": 3, "retry_exit_codes": "75, 143", "retry_memory_factor": 1.5}}}`))
	if err != nil {
		t.Fatal(err)
	}
	want := &container.Retry{Max: new(3), ExitCodes: []int{75, 143}, MemoryFactor: 1.5}
	if !reflect.DeepEqual(request.Retry, want) {
		t.Errorf("it became %+v", request.Retry)
	}
}
