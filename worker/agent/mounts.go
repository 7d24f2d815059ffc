package agent

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
)

// mostLayouts bounds how many answers about images an agent remembers.
const mostLayouts = 10_000

// layouts remembers in which folders each image has anything, since only a container of it can tell.
type layouts struct {
	mu  sync.Mutex
	has map[[2]string]bool // by the image's id, and the folder
}

func (l *layouts) recall(key [2]string) (has, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	has, known = l.has[key]
	return has, known
}

func (l *layouts) note(key [2]string, has bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.has == nil || len(l.has) >= mostLayouts {
		l.has = map[[2]string]bool{}
	}
	l.has[key] = has
}

// planMounts settles what of a task's files is mounted where. If it must look into
// the image, it does so through a container of the task's name that is never started.
func (e *engine) planMounts(ctx context.Context, t *task) error {
	image, err := e.ImageInspect(ctx, t.Image)
	if err != nil {
		return fmt.Errorf("inspecting the image: %w", err)
	}
	probing := false
	t.mounts, err = t.area.Mounts(func(folder string) (bool, error) {
		key := [2]string{image.ID, folder}
		if has, known := e.layouts.recall(key); known {
			return has, nil
		}
		if !probing {
			probing = true
			if _, err := e.ContainerCreate(ctx, client.ContainerCreateOptions{Name: t.name,
				Config: &docker.Config{Image: t.Image, Cmd: []string{"true"}}, HostConfig: &docker.HostConfig{NetworkMode: "none"}}); err != nil {
				return false, blameEngine("looking into the image", err)
			}
		}
		has, err := e.hasAnythingIn(ctx, t.name, folder)
		if client.IsErrConnectionFailed(err) {
			return false, err
		}
		if err == nil { // any other error is of a path that could not be mounted, which the start will say
			e.layouts.note(key, has)
		}
		return has, nil
	})
	if probing {
		err = cmp.Or(err, e.removeOnce(ctx, t.name))
	}
	for _, name := range t.mounts {
		if both := t.area.Outside(name); strings.Contains(both, ":") && strings.ContainsAny(both, ",\"\n") {
			err = cmp.Or[error](err, cannotRun(statusRefused, fmt.Errorf("%s cannot be mounted, having both a colon and a comma or a quote in it", name)))
		}
	}
	return err
}

// hasAnythingIn reads no more of a folder's archive than it must.
func (e *engine) hasAnythingIn(ctx context.Context, container, folder string) (bool, error) {
	content, err := e.archive(ctx, container, folder)
	if err != nil || content == nil {
		return false, err
	}
	defer content.Close()
	entries := tar.NewReader(content)
	if first, err := entries.Next(); err != nil || first.Typeflag != tar.TypeDir {
		return true, err
	}
	_, err = entries.Next()
	return !errors.Is(err, io.EOF), nil
}

// archive returns nil if the container has no such path.
func (e *engine) archive(ctx context.Context, container, name string) (io.ReadCloser, error) {
	archive, err := e.CopyFromContainer(ctx, container, client.CopyFromContainerOptions{SourcePath: name})
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	return archive.Content, err
}

// addMounts gives each in a form whose separator its path does not have. Podman turns both into text.
func addMounts(host *docker.HostConfig, t *task) {
	for _, name := range t.mounts {
		if source := t.area.Outside(name); strings.Contains(source, ":") {
			host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: name})
		} else {
			host.Binds = append(host.Binds, source+":"+name)
		}
	}
}

// collect takes the outputs that are in the container's own file system.
func (c *dockerContainer) collect() error {
	return c.area.Collect(c.mounts, func(name string) (io.ReadCloser, error) { return c.archive(context.Background(), c.name, name) })
}
