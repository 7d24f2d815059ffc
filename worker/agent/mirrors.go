package agent

// This file chooses the name under which the engine pulls and runs a task's image.
//
// The engine's own setting for mirrors is of no use here. Docker's covers only Docker Hub, and
// takes no login of its own. Nor can a pulled image be given its usual name, if that has a digest.

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"

	"github.com/distribution/reference"
)

// mirrors holds the mirror of each registry that has one. The connection loop configures it while tasks read it.
type mirrors struct {
	byHost atomic.Pointer[map[string]string]
}

func (m *mirrors) configure(byHost map[string]string) { m.byHost.Store(&byHost) }

// nameOf returns an image's name in the mirror of its registry, or "" if there is no mirror.
// With the mirror HOST/PREFIX, ubuntu:24.04 is HOST/PREFIX/library/ubuntu:24.04.
func (m *mirrors) nameOf(image string) string {
	byHost := m.byHost.Load()
	name, err := reference.ParseNormalizedNamed(image)
	if byHost == nil || err != nil {
		return "" // The engine will say what is wrong with an invalid name.
	}
	host := reference.Domain(name)
	mirror := (*byHost)[strings.ToLower(host)]
	if mirror == "" {
		return ""
	}
	return mirror + strings.TrimPrefix(name.String(), host)
}

// engineImage returns the name by which the engine knows the task's image.
func (t *task) engineImage() string { return cmp.Or(t.mirroredImage, t.Image) }

// preferLocalImage drops the mirror if the engine has the image under its usual name.
// It may have been built on the node or have come with it, and then no mirror has it.
func (e *engine) preferLocalImage(ctx context.Context, t *task) {
	if t.mirroredImage == "" {
		return
	}
	if _, err := e.client.ImageInspect(ctx, t.Image); err == nil {
		t.mirroredImage = ""
	}
}

// holdImage protects a task's image from removal, under both of its names, until release is called.
func (d *dockerRuntime) holdImage(t *task) (release func()) {
	releaseUsual := d.puller.pruner.hold(t.Image)
	releaseMirrored := d.puller.pruner.hold(t.engineImage())
	return func() {
		releaseUsual()
		releaseMirrored()
	}
}
