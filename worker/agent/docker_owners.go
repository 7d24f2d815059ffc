package agent

// This file chooses how the owners of staged files are changed, which depends on the engine and on the agent's user.

import (
	"io"
	"os"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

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
