package sim

// This file has the agents that cannot run some work: older ones, and those whose machines lack a folder.

import (
	"slices"
	"time"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// folderCheckInterval is how often an agent looks for a folder that it has found missing.
const folderCheckInterval = time.Second

// installedCapabilities returns those of the agent that the machine would start now.
func (a *agent) installedCapabilities() capability.Set {
	if isOld := a.world.options.OldAgent; isOld != nil && isOld(a.machine) {
		return 0
	}
	return capability.All()
}

// lacksMount reports whether the machine lacks the folder of one of a request's mounts, and tells the dispatcher if so.
func (a *agent) lacksMount(request *container.Request) bool {
	options := &a.world.options
	for _, m := range request.Mounts {
		folder := wire.MissingFolder{Path: options.Config.Mounts[m.Name].Path, Problem: "does not exist"}
		if options.LacksFolder == nil || !options.LacksFolder(a.machine, folder.Path) {
			continue
		}
		if !slices.Contains(a.missing, folder) {
			a.missing = append(a.missing, folder)
			a.report(wire.Report{Folders: new(a.folders())})
			a.waitForFolder(folder)
		}
		return true
	}
	return false
}

func (a *agent) waitForFolder(folder wire.MissingFolder) {
	a.world.after(folderCheckInterval, func() {
		switch {
		case a.poweredOff:
		case a.world.options.LacksFolder(a.machine, folder.Path):
			a.waitForFolder(folder)
		default:
			a.missing = slices.DeleteFunc(a.missing, func(other wire.MissingFolder) bool { return other == folder })
			a.report(wire.Report{Folders: new(a.folders())})
		}
	})
}

func (a *agent) folders() wire.Folders { return wire.Folders{Missing: slices.Clone(a.missing)} }
