package core

import (
	"maps"
	"path"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

// handleFolders applies an agent's list of the folders that its node lacks. The agent
// names them by path, so a mount that the operator has moved is no longer missing.
func (c *Core) handleFolders(node *worker.Node, folders wire.Folders) {
	if len(folders.Missing) == 0 && node.MissingMounts == "" {
		return
	}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(c.config.Mounts)) {
		source := path.Clean(c.config.Mounts[name].Path)
		i := slices.IndexFunc(folders.Missing, func(f wire.MissingFolder) bool { return f.Path == source })
		wasMissing := node.MissingMounts.Overlaps(container.MountNames(name))
		isMissing := i >= 0
		if isMissing {
			missing = append(missing, name)
		}
		switch {
		case isMissing && !wasMissing:
			c.defects.MountMissing(node, name, folders.Missing[i])
		case !isMissing && wasMissing:
			c.defects.MountsPresent(node, container.MountNames(name))
		}
	}
	c.pool.SetMissingMounts(node, container.MountNamesOf(missing))
}
