package stage

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// An emptyImage has no files, so only Describe is ever called.
type emptyImage struct{ Image }

func (emptyImage) Describe(string) (ImageFile, error) { return ImageFile{}, nil }

func TestTheSmallestOfTooManyReadOnlyFilesAreCopied(t *testing.T) {
	o := newOrigin(t)
	area := o.newArea("ann", objectURL, true)
	area.files.Inputs[0].Path = "/work/large"
	for i := range maxReadOnlyMounts {
		small := container.Input{Path: fmt.Sprint("/work/", i), Content: new("small"), ReadOnly: new(true)}
		area.files.Inputs = append(area.files.Inputs, small)
	}
	area.record.Inputs = make([]wire.Kind, len(area.files.Inputs))
	area.files.Outputs = []container.Output{{Path: "/work/result"}}
	if err := area.FetchInputs(t.Context(), new(Progress)); err != nil {
		t.Fatal(err)
	}

	view, err := area.NewView(ContainerSpec{Image: emptyImage{}})
	if err != nil {
		t.Fatal(err)
	}
	isReadOnly := map[string]bool{}
	for _, m := range view.Mounts() {
		isReadOnly[m.Target] = m.ReadOnly
	}
	if len(isReadOnly) != maxReadOnlyMounts+1 || isReadOnly["/work"] || !isReadOnly["/work/large"] {
		t.Errorf("there are %d mounts, want a writable /work and the largest files", len(isReadOnly))
	}
	if warnings := area.Record().Warnings; len(warnings) != 1 || !strings.HasPrefix(warnings[0], "1 small read-only") {
		t.Errorf("the warnings are %q", warnings)
	}

	// The container can write to /work, so none of the cache's files may be there.
	entries, err := area.readEntries("/work")
	for _, entry := range entries {
		if area.isReadOnly(entry) {
			t.Errorf("%s can be reached through the writable mount", entry.Name())
		}
	}
	copied, _ := os.ReadFile(area.HostPath("/work/0"))
	if err != nil || string(copied) != "small" {
		t.Errorf("the copy has %q (%v)", copied, err)
	}
}
