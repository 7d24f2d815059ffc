package main

import (
	"os"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// The only node has disk for one copy of the input, and three containers use it at the same time.
func TestAReadOnlyInputIsCountedOnce(t *testing.T) {
	t.Parallel()
	const settings = `instance_types: [{name: small, cpus: 4, memory: 1GiB, disk: 12MiB}]
pool: {max_nodes: 1}
containers: {network: none, stop_grace: 1s}
storage: {allow: [FOLDER/work]}
`
	engine := realpart.StartEngine(t)
	s := startServer(t, settings, "DOCKER_HOST="+engine.Host)
	must(t, os.MkdirAll(s.path("work"), 0o700))
	must(t, os.WriteFile(s.path("work/genome"), make([]byte, 8*container.MiB), 0o600))

	request := func(count int, inputs ...container.Input) container.Request {
		return container.Request{
			Count:     count,
			Image:     realpart.Image,
			Command:   []string{"sh", "-c", "test -s /in/genome && exec sleep 300"},
			Resources: container.Resources{Memory: 32 * container.MiB},
			Inputs:    append(inputs, container.Input{URL: s.path("work/genome"), Path: "/in/genome", ReadOnly: new(true)}),
		}
	}
	s.mustSubmit(request(2))
	s.mustSubmit(request(1, container.Input{Path: "/in/own", Content: new("its own")}))
	s.await(3, container.Running)
	assertContains(t, s.mustRun("nodes --json"), `"9MiB"`)

	_ = s.stop(syscall.SIGKILL)
	s.start()
	s.mustSubmit(request(1))
	s.await(4, container.Running)
	assertContains(t, s.mustRun("nodes --json"), `"9MiB"`)

	s.cancelAll()
	s.await(4, container.Cancelled)
}
