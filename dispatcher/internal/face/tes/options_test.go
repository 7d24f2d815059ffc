package tes

import (
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
)

func TestOptionsAreBackendParameters(t *testing.T) {
	var r container.Request
	for name, value := range map[string]string{"user": "7:8", "shm_size": "2 GiB", "max_processes": "50.0", "max_open_files": "99"} {
		if err := backendParameters()[name](&r, value); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if r.User != "7:8" || r.ShmSize != 2*container.GiB || r.MaxProcesses != 50 || r.MaxOpenFiles != 99 {
		t.Errorf("it became %+v", r)
	}

	for _, name := range []string{"shm_size", "max_processes", "max_open_files"} {
		if err := backendParameters()[name](&r, "0"); err == nil {
			t.Errorf("a %s of 0 was accepted", name)
		}
	}
}
