package service

import (
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
)

func TestWhichInputsAreShared(t *testing.T) {
	const gib = container.GiB
	measurements := map[source]storage.Measurement{
		{url: "/genome"}:   {Size: int64(gib), Cacheable: true},
		{url: "/0"}:        {Size: int64(gib), Cacheable: true},
		{url: "/{index}"}:  {Size: int64(gib), Cacheable: true},
		{url: "/small"}:    {Size: 100, Cacheable: true},
		{url: "https://x"}: {Size: int64(gib)},
	}
	tests := []struct {
		name, url, task        string
		copied, plainProcess   bool
		private, shared, large container.Bytes
	}{
		{name: "read-only", url: "/genome", shared: gib, large: gib},
		{name: "a copy", url: "/genome", copied: true, private: 2 * gib, large: gib},
		{name: "a plain process", url: "/genome", plainProcess: true, private: 2 * gib, large: gib},
		{name: "one for each index", url: "/{index}", private: 2 * gib},
		{name: "a TES task has no index", url: "/{index}", task: "{}", shared: gib, large: gib},
		{name: "no validator", url: "https://x", private: 2 * gib},
		{name: "small", url: "/small", private: 200},
		{name: "missing", url: "/missing"},
	}
	for _, test := range tests {
		// The same source is at two paths.
		request := container.Request{Task: test.task, Inputs: []container.Input{
			{URL: test.url, Path: "/a", ReadOnly: new(!test.copied)},
			{URL: test.url, Path: "/b", ReadOnly: new(!test.copied)},
		}}
		measured, private := classifyInputs(&request, !test.plainProcess, measurements)
		got := [...]container.Bytes{private, measured.ReadOnly.Size(), measured.Large.Size()}
		if want := [...]container.Bytes{test.private, test.shared, test.large}; got != want {
			t.Errorf("%s: the private, shared and large sizes are %v, want %v", test.name, got, want)
		}
	}
}
