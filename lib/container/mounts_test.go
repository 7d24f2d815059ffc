package container_test

import (
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/document"
)

func TestFilesMustAvoidMounts(t *testing.T) {
	// Each request has a mount at /data/ref. The value is the field that is refused, if any.
	tests := map[string]string{
		`inputs: [{url: /a, path: /data/reference}]`:                        "",
		`inputs: [{url: /a, path: /data/ref/a}]`:                            "inputs[0].path",
		`inputs: [{url: /a, path: /in/../data/ref/}]`:                       "inputs[0].path",
		`inputs: [{url: /a, path: /data}]`:                                  "inputs[0].path",
		`volumes: [/data]`:                                                  "",
		`volumes: [/data/ref/tmp]`:                                          "volumes[0]",
		`outputs: [{url: /a, path: /data/out}]`:                             "",
		`outputs: [{url: /a, path: /data/}]`:                                "outputs[0].path",
		`outputs: [{url: /a, path: /data/ref/a}]`:                           "outputs[0].path",
		`outputs: [{url: /a, path: "/data/out/*.txt", path_prefix: /data}]`: "",
		`outputs: [{url: /a, path: "/data/r*/a", path_prefix: /data/}]`:     "outputs[0].path",
		`outputs: [{url: /a, path: "/*.txt", path_prefix: /}]`:              "outputs[0].path",
		`executors: [{command: [a], workdir: /data/ref}]`:                   "",
		`executors: [{command: [a], stdout: /data/ref/log}]`:                "executors[0].stdout",
		`mounts: [{name: b}, {name: c}]`:                                    "",
		`mounts: [{name: b, path: /data}]`:                                  "mounts[1].path",
		`mounts: [{name: b, path: data}]`:                                   "mounts[0].path",
		`mounts: [{name: b, path: /dev/shm}]`:                               "mounts[0].path",
		`mounts: [{name: b, path: "/a,ro=false"}]`:                          "mounts[0].path",
		`mounts: [{name: "b,c"}]`:                                           "mounts[0].name",
		`mounts: [{path: /b}]`:                                              "mounts[0].name",
	}
	for text, want := range tests {
		values, err := document.ParseYAML([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		var request container.Request
		if err := document.Decode(values[0], &request); err != nil {
			t.Fatal(err)
		}
		if request.Executors == nil {
			request.Command = []string{"true"}
		}
		request.Mounts = append(request.Mounts, container.Mount{Name: "reference", Path: "/data/ref"})

		got := ""
		if problem := request.Check(); problem != nil {
			got = problem.Field
		}
		if got != want {
			t.Errorf("%s: the refused field is %q, want %q", text, got, want)
		}
	}
}
