package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"

	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// A stagedView is how a task's container sees the staged files.
type stagedView struct {
	*stage.View
	engine *engine
	image  imageSummary
}

// prepareView sets t.view, and gives the staged files to the image's user. The caller must call
// [task.releaseView] once the container is gone, or if this fails.
func (e *engine) prepareView(ctx context.Context, t *task) error {
	t.releaseView() // An outage of the engine may have interrupted an earlier try.

	// The other calls have no such limit, since copying an image's volume can take long.
	inspectCtx, cancel := context.WithTimeout(ctx, engineCallTimeout)
	defer cancel()
	image, err := e.client.ImageInspect(inspectCtx, t.Image)
	if err != nil {
		return fmt.Errorf("inspecting the image: %w", err)
	}

	browser := &imageBrowser{ctx: ctx, engine: e, task: t, image: imageSummary{id: image.ID}}
	if image.Config != nil {
		browser.image.user = image.Config.User
		browser.image.volumes = slices.Sorted(maps.Keys(image.Config.Volumes))
	}

	viewErr := e.makeView(t, browser)
	if err := browser.close(); err != nil {
		return err
	}
	if viewErr != nil {
		return e.stagingError(ctx, viewErr)
	}
	return e.checkMounts(t.view.Mounts())
}

func (e *engine) makeView(t *task, browser *imageBrowser) error {
	user, err := browser.resolveUser()
	if err != nil {
		return err
	}
	spec := stage.ContainerSpec{Image: browser, User: user, ImageVolumes: browser.image.volumes, Workdir: t.Workdir}
	view, err := t.area.NewView(spec)
	if err != nil {
		return err
	}
	t.view = &stagedView{View: view, engine: e, image: browser.image}

	if err := view.GiveToUser(browser.chowner()); err != nil {
		t.area.Warnf("the staged files could not be given to the image's user, so every user may write to them: %v", err)
	}
	return nil
}

// stagingError says whose fault it is that the staged files could not be shown to a container.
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

// An ownership is the way in which an agent changes the owners of staged files.
type ownership int

const (
	// ownersUnchanged is for engines that translate owners in ways that the agent
	// cannot see: those in a virtual machine, and Docker with userns-remap.
	ownersUnchanged ownership = iota
	ownersByAgent
	ownersByEngine
)

func (e *engine) ownership() ownership {
	switch {
	case goruntime.GOOS != "linux", e.hasSecurityOption("userns"):
		return ownersUnchanged
	case os.Geteuid() == 0 && !e.hasSecurityOption("rootless"):
		return ownersByAgent
	default:
		return ownersByEngine
	}
}

// hasSecurityOption reports whether the engine lists an option, as in "name=seccomp,profile=default".
func (e *engine) hasSecurityOption(name string) bool {
	return slices.ContainsFunc(e.securityOptions, func(option string) bool {
		return slices.Contains(strings.Split(option, ","), "name="+name)
	})
}

// chowner returns nil if owners are not to be changed.
func (b *imageBrowser) chowner() stage.Chowner {
	switch b.engine.ownership() {
	case ownersByAgent:
		return b.task.area.DirectChowner()
	case ownersByEngine:
		return engineChowner{browser: b}
	default:
		return nil
	}
}

// An engineChowner has the engine change owners, through a browser's container.
type engineChowner struct{ browser *imageBrowser }

func (c engineChowner) AgentIDs() []stage.Owner {
	own := stage.Owner{UID: os.Geteuid(), GID: os.Getegid()}
	if c.browser.engine.hasSecurityOption("rootless") {
		// The user who runs the engine is root in a container, unless Podman is set to keep-id.
		return []stage.Owner{{}, own}
	}
	return []stage.Owner{own}
}

func (c engineChowner) Chown(changes []stage.Attributes) error {
	b := c.browser
	if err := b.ensureContainer(); err != nil {
		return err
	}
	return b.task.area.ChownByArchive(changes, func(write func(io.Writer) error) error {
		return b.engine.unpackArchive(b.ctx, b.task.name, areaInBrowser, write)
	})
}

// checkMounts makes sure that the engine can be given each mount.
func (e *engine) checkMounts(mounts []stage.Mount) error {
	for _, m := range mounts {
		if fitsBindSyntax(m.Source + m.Target) {
			continue
		}
		if !fitsMountSyntax(m.Source + m.Target) {
			err := fmt.Errorf("%s cannot be mounted, because its path has both a colon and a comma, quote or newline", m.Target)
			return newCommandError(statusEngineRejected, err)
		}
		if e.hasSecurityOption("selinux") {
			if err := relabel(m.Source); err != nil {
				return fmt.Errorf("relabelling %s for SELinux: %w", m.Target, err)
			}
		}
	}
	return nil
}

// addMounts adds a task's mounts to its container's configuration.
func addMounts(config *docker.HostConfig, t *task) {
	if t.view == nil {
		return
	}
	for _, m := range t.view.Mounts() {
		addMount(config, m)
	}
}

// addMount mounts a part of an attempt's area. It must not be used for any other folder, since it relabels the source.
//
// The API has two ways to describe a bind mount. Podman converts both to text without
// escaping, so each path uses the one whose separators it does not contain.
func addMount(config *docker.HostConfig, m stage.Mount) {
	if fitsBindSyntax(m.Source + m.Target) {
		// Z gives the files an SELinux label that only this container may use. Without SELinux it does nothing.
		config.Binds = append(config.Binds, m.Source+":"+m.Target+":Z")
	} else {
		config.Mounts = append(config.Mounts, mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Target})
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

// relabel gives a file or folder the SELinux label that containers may use. It is
// for a mount in the CSV form, in which Docker has no way to ask for that.
func relabel(source string) error {
	const label = "system_u:object_r:container_file_t:s0"

	return filepath.WalkDir(source, func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return unix.Lsetxattr(name, "security.selinux", []byte(label), 0)
	})
}
