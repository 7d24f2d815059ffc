package agent

// This file shows an attempt's staged files to a container, and takes them back afterwards.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// A stagedView is how a task's container sees the staged files.
type stagedView struct {
	*stage.View
	engine *engine
	image  imageSummary
}

// prepareView sets t.view, and gives the staged files to the task's user. The caller must call
// [task.releaseView] once the container is gone, or if this fails.
func (e *engine) prepareView(ctx context.Context, t *task) error {
	t.releaseView() // An outage of the engine may have interrupted an earlier try.

	// The other calls have no such limit, since copying an image's volume can take long.
	inspectCtx, cancel := context.WithTimeout(ctx, engineCallTimeout)
	defer cancel()
	image, err := e.client.ImageInspect(inspectCtx, t.engineImage())
	if err != nil {
		return fmt.Errorf("inspecting the image: %w", err)
	}

	browser := &imageBrowser{ctx: ctx, engine: e, task: t, image: imageSummary{id: image.ID}}
	if image.Config != nil {
		browser.image.user = image.Config.User
		browser.image.env = image.Config.Env
		browser.image.volumes = slices.Sorted(maps.Keys(image.Config.Volumes))
	}

	viewErr := e.makeView(t, browser)
	if err := browser.close(); err != nil {
		return err
	}
	if errors.Is(viewErr, stage.ErrInNodeFolder) {
		return newCommandError(statusEngineRejected, viewErr)
	}
	if viewErr != nil {
		return e.stagingError(ctx, viewErr)
	}
	return e.prepareMounts(t.view.Mounts())
}

func (e *engine) makeView(t *task, browser *imageBrowser) error {
	user, err := browser.resolveUser()
	if err != nil {
		return err
	}
	spec := stage.ContainerSpec{Image: browser, User: user, ImageVolumes: browser.image.volumes, Workdir: t.Workdir}
	spec.NodeFolders = t.mountTargets()
	view, err := t.area.NewView(spec)
	if err != nil {
		return err
	}
	t.view = &stagedView{View: view, engine: e, image: browser.image}

	if err := view.GiveToUser(browser.chowner()); err != nil {
		t.area.Warnf("the staged files could not be given to the container's user, so every user may write to them: %v", err)
	}
	return nil
}

// stagingError returns the error to report when the staged files could not be put in a container.
func (e *engine) stagingError(ctx context.Context, err error) error {
	// Only the client's own error says that the engine is down, which makes the task wait for it.
	ctx, cancel := context.WithTimeout(ctx, engineCallTimeout)
	defer cancel()
	_, pingErr := e.client.Ping(ctx, client.PingOptions{})
	if client.IsErrConnectionFailed(pingErr) {
		return pingErr
	}
	return containerStartError("putting the staged files in the container", err)
}

// copyIn gives a container that has been created whatever its mounts do not provide.
func (e *engine) copyIn(ctx context.Context, t *task) error {
	if t.view == nil || !t.view.HasArchive() {
		return nil
	}
	err := e.unpackArchive(ctx, t.name, "/", t.view.WriteArchive)
	if err == nil {
		return nil
	}

	// The engine's error is only text, so the likely cause is looked for directly.
	for _, name := range t.view.Copied() {
		if e.isFolder(ctx, t.name, name) {
			const message = "the file %s cannot be staged, because the image has a folder there; give the file's whole path"
			return newCommandError(statusEngineRejected, fmt.Errorf(message, name))
		}
	}
	return e.stagingError(ctx, err)
}

// isFolder reports whether the engine says that a container has a folder at a path.
func (e *engine) isFolder(ctx context.Context, containerName, path string) bool {
	content, stat, _ := e.archiveWithStat(ctx, containerName, path)
	if content != nil {
		_ = content.Close()
	}
	return stat != nil && stat.Mode.IsDir()
}

// releaseView returns the staged files to the agent. It does nothing if the task has no view.
// A failure is only a warning, because storing an output that the agent cannot read fails by itself.
func (t *task) releaseView() {
	if t.view == nil {
		return
	}

	browser := &imageBrowser{ctx: context.Background(), engine: t.view.engine, task: t, image: t.view.image}
	releaseErr := t.view.Release(browser.chowner())
	if err := errors.Join(releaseErr, browser.close()); err != nil {
		t.area.Warnf("the agent could not take back the files that the container owned: %v", err)
	}
	t.view = nil
}
