package agent

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
)

// planMounts returns the container paths to mount from a task's staged files.
func (e *engine) planMounts(ctx context.Context, t *task) ([]string, error) {
	image, err := e.client.ImageInspect(ctx, t.Image)
	if err != nil {
		return nil, fmt.Errorf("inspecting the image: %w", err)
	}

	browser := imageBrowser{engine: e, task: t, imageID: image.ID}
	mounts, planErr := t.area.Mounts(func(folder string) (bool, error) { return browser.hasFilesIn(ctx, folder) })
	closeErr := browser.close(ctx)
	if planErr != nil {
		return nil, planErr
	}
	if closeErr != nil {
		return nil, closeErr
	}

	for _, target := range mounts {
		source := t.area.HostPath(target)
		if !fitsBindSyntax(source) && !fitsMountSyntax(source) {
			err := fmt.Errorf("%s cannot be mounted, because its path has both a colon and a comma, quote or newline", target)
			return nil, newCommandError(statusEngineRejected, err)
		}
	}
	return mounts, nil
}

// addMounts adds a task's mounts to its container's configuration.
//
// The API has two ways to describe a bind mount. Podman converts both to text without
// escaping, so each path uses the one whose separators it does not contain.
func addMounts(config *docker.HostConfig, t *task) {
	for _, target := range t.mounts {
		source := t.area.HostPath(target)
		if fitsBindSyntax(source) {
			config.Binds = append(config.Binds, source+":"+target)
		} else {
			config.Mounts = append(config.Mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: target})
		}
	}
}

// fitsBindSyntax reports whether a path can be written in the form "source:target".
func fitsBindSyntax(path string) bool {
	return !strings.Contains(path, ":")
}

// fitsMountSyntax reports whether a path can be written in the CSV form "type=bind,source=...,target=...".
func fitsMountSyntax(path string) bool {
	return !strings.ContainsAny(path, ",\"\n")
}

// An imageBrowser finds out which folders of a task's image have files in them.
//
// The API can only read files from a container, so the browser creates one when it
// first needs to, and never starts it. That container has the task's name, so that a
// later agent will remove it if this one crashes.
type imageBrowser struct {
	engine  *engine
	task    *task
	imageID string

	// triedCreate is set once the container may exist, even if creating it returned an error.
	triedCreate bool
}

func (b *imageBrowser) hasFilesIn(ctx context.Context, folder string) (bool, error) {
	key := imageFolder{imageID: b.imageID, folder: folder}
	if hasFiles, ok := b.engine.imageFolders.get(key); ok {
		return hasFiles, nil
	}
	if err := b.ensureContainer(ctx); err != nil {
		return false, err
	}

	hasFiles, err := b.readFolder(ctx, folder)
	if client.IsErrConnectionFailed(err) {
		return false, err
	}

	// Any other error means that the path cannot be mounted. Starting the task's
	// container will report that, so here the answer is only kept out of the cache.
	if err == nil {
		b.engine.imageFolders.put(key, hasFiles)
	}
	return hasFiles, nil
}

func (b *imageBrowser) ensureContainer(ctx context.Context) error {
	if b.triedCreate {
		return nil
	}
	b.triedCreate = true

	_, err := b.engine.client.ContainerCreate(ctx, client.ContainerCreateOptions{
		Name:       b.task.name,
		Config:     &docker.Config{Image: b.task.Image, Cmd: []string{"true"}},
		HostConfig: &docker.HostConfig{NetworkMode: "none"},
	})
	if err != nil {
		return containerStartError("looking into the image", err)
	}
	return nil
}

// readFolder reports whether the image has anything at a path, other than an empty
// folder. It reads at most two entries, because the whole archive could be huge.
func (b *imageBrowser) readFolder(ctx context.Context, folder string) (hasFiles bool, err error) {
	content, err := b.engine.archive(ctx, b.task.name, folder)
	if err != nil || content == nil {
		return false, err
	}
	defer content.Close()

	// The first entry is the path itself, and any others are its contents.
	entries := tar.NewReader(content)
	first, err := entries.Next()
	if err != nil || first.Typeflag != tar.TypeDir {
		return true, err
	}
	_, err = entries.Next()
	return !errors.Is(err, io.EOF), nil
}

// close removes the browser's container, which frees the name for the task's real one.
func (b *imageBrowser) close(ctx context.Context) error {
	if !b.triedCreate {
		return nil
	}
	return b.engine.remove(ctx, b.task.name)
}

// maxCachedFolders limits the size of a [folderCache]. A full cache is emptied.
const maxCachedFolders = 10_000

// A folderCache remembers which folders of each image have files, since finding out
// costs a container. It is safe for concurrent use, and its zero value is empty.
type folderCache struct {
	mu       sync.Mutex
	hasFiles map[imageFolder]bool
}

// An imageFolder names its image by ID, because a tag can move to another image.
type imageFolder struct {
	imageID string
	folder  string
}

func (c *folderCache) get(key imageFolder) (hasFiles, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()

	hasFiles, ok = c.hasFiles[key]
	return hasFiles, ok
}

func (c *folderCache) put(key imageFolder, hasFiles bool) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if c.hasFiles == nil || len(c.hasFiles) >= maxCachedFolders {
		c.hasFiles = map[imageFolder]bool{}
	}
	c.hasFiles[key] = hasFiles
}
