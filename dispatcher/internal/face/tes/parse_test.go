package tes_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/face/tes"
	"github.com/berth-dispatch/berth/lib/document"
)

// Any other kind of error would reach the client as an outage, which it would retry.
func FuzzParse(f *testing.F) {
	f.Add(`{"name": "a", "executors": [{"image": "ubuntu", "command": ["true"], "stdout": "/dev/null"}], "tags": {"a": "b"},
		"inputs": [{"path": "/in", "content": "x"}], "outputs": [{"path": "/out/*", "path_prefix": "/out", "url": "/data", "type": "DIRECTORY"}],
		"resources": {"cpu_cores": 2, "ram_gb": 0.5, "backend_parameters": {"GPUs": 1, "timeout": "60", "arch": "ARM64", "other": null}}}`)
	f.Add(`{"executors": [{"image": "a"}], "resources": {"disk_gb": 1e300}}`)
	f.Fuzz(func(t *testing.T, body string) {
		r, _, err := tes.Parse([]byte(body))
		if err != nil {
			if _, ok := errors.AsType[*document.Error](err); !ok {
				t.Errorf("the refusal is %#v", err)
			}
			return
		}
		if size := r.Resources; len(r.Executors) == 0 || !json.Valid([]byte(r.Task)) || size.CPUs < 0 || size.Memory < 0 || size.Disk < 0 || size.GPUs < 0 || r.Timeout < 0 {
			t.Errorf("it became %+v", r)
		}
	})
}
