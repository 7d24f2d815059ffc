package agent

// This file gives tasks the node's own folders, which requests call mounts.
//
// The engine mounts a folder in the container alone, and never under the attempt's folder
// as the agent sees it. So the agent's clean-up and its changes of owner cannot reach one.

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/moby/moby/api/types/mount"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// folderCheckInterval is how often the agent looks for a folder that it has found missing.
const folderCheckInterval = time.Second

// runIfFoldersExist is [agent.runWithRole], unless the node lacks a folder that the task mounts.
func (a *agent) runIfFoldersExist(
	ctx context.Context, t *task, settings wire.Welcome, onStart func(time.Time),
) (wire.Result, error) {
	if len(t.Mounts) == 0 {
		return a.runWithRole(ctx, t, settings, onStart)
	}
	if err := a.findFolders(ctx, t); err != nil {
		// The result is kept in the attempt's folder. If that cannot be made, saving the result says so.
		_ = t.dir.create()
		return handleStartFailure(ctx, t, err), nil
	}

	result, err := a.runWithRole(ctx, t, settings, onStart)

	// The engine refuses a folder that went away while the image and the inputs were fetched.
	mayBeRefused := result.Started.IsZero() && (result.Ending == wire.Exited || result.Ending == wire.NodeFailed)
	if err == nil && mayBeRefused {
		if missing := a.findFolders(ctx, t); missing != nil {
			return handleStartFailure(ctx, t, missing), nil
		}
	}
	return result, err
}

// findFolders checks the folders that a task mounts, and sets t.nodeMounts.
func (a *agent) findFolders(ctx context.Context, t *task) error {
	t.nodeMounts = nil
	for _, m := range t.Mounts {
		submounts, err := a.folders.Check(ctx, m.Source, m.MayBeEmpty)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			a.noteMissingFolder(m, err)
			return newTaskError(wire.MountMissing, fmt.Sprintf("it lacks the mount %s: %s %v", m.Name, m.Source, err))
		}

		// In this form of a mount, the engine neither creates a missing source nor relabels it.
		t.nodeMounts = append(t.nodeMounts, mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable})
		if m.Writable {
			continue
		}
		// Podman, and Docker before version 25, leave the file systems inside a read-only mount writable.
		for _, inside := range submounts {
			if !fitsMountSyntax(inside.Path) {
				return newTaskError(wire.BadInput, fmt.Sprintf(
					"the mount %s cannot be made read-only, because %q has a comma, a quote or a newline", m.Name, inside.Path))
			}
			target := path.Join(m.Target, inside.Relative)
			t.nodeMounts = append(t.nodeMounts, mount.Mount{Type: mount.TypeBind, Source: inside.Path, Target: target, ReadOnly: true})
		}
	}
	return nil
}

// noteMissingFolder tells the dispatcher that the node lacks a folder, until it appears.
func (a *agent) noteMissingFolder(m wire.Mount, problem error) {
	a.update(func() {
		if _, isKnown := a.missingFolders[m.Source]; isKnown {
			return
		}
		a.log.Warn("a mount's folder is missing", "mount", m.Name, "path", m.Source, "problem", problem)
		a.missingFolders[m.Source] = problem.Error()
		a.foldersChanged = true
		go a.waitForFolder(m)
	})
}

func (a *agent) waitForFolder(m wire.Mount) {
	for sleep(a.ctx, folderCheckInterval) == nil {
		if _, err := a.folders.Check(a.ctx, m.Source, m.MayBeEmpty); err != nil {
			continue
		}
		a.log.Info("a mount's folder has appeared", "mount", m.Name, "path", m.Source)
		a.update(func() {
			delete(a.missingFolders, m.Source)
			a.foldersChanged = true
		})
		return
	}
}

// folderReport returns what the dispatcher needs to know of the folders. The caller must hold a.mu.
func (a *agent) folderReport() wire.Folders {
	var folders wire.Folders
	for _, source := range slices.Sorted(maps.Keys(a.missingFolders)) {
		folders.Missing = append(folders.Missing, wire.MissingFolder{Path: source, Problem: a.missingFolders[source]})
	}
	return folders
}

// mountTargets returns the paths at which the task sees the node's folders.
func (t *task) mountTargets() []string {
	var targets []string
	for _, m := range t.Mounts {
		targets = append(targets, m.Target)
	}
	return targets
}

// isInMount reports whether a path, as the task sees it, is in one of the node's folders.
func (t *task) isInMount(name string) bool {
	return slices.ContainsFunc(t.Mounts, func(m wire.Mount) bool { return container.Mount{Path: m.Target}.Contains(name) })
}

// checkMountsOfProcess refuses a folder that a plain process would look for in the wrong place.
// The dispatcher accepts no such request, but the operator may have moved the folder since.
func checkMountsOfProcess(t *task) error {
	for _, m := range t.Mounts {
		if m.Source != m.Target {
			return newTaskError(wire.BadInput, fmt.Sprintf(
				"the mount %s is at %s on the node, and a plain process cannot see it at %s; submit it again", m.Name, m.Source, m.Target))
		}
	}
	return nil
}
