package agent

// This file measures the disk space that an attempt uses. What is mounted into its container from
// elsewhere, such as a cached input or an operator's folder, is in none of the places that it looks at.

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/lib/container"
)

// statBlockBytes is the unit in which stat(2) counts the space of a file.
const statBlockBytes = 512

// A diskUse is the space that one attempt takes up.
type diskUse struct {
	// inFolder counts its staged files, a plain process's scratch folder, and its output.
	inFolder container.Bytes

	// inEngine counts its container's writable layer and anonymous volumes.
	inEngine container.Bytes
}

func (u diskUse) total() container.Bytes { return u.inFolder + u.inEngine }

// A containerLayer names a container whose own files are to be measured.
type containerLayer struct {
	engine *engine
	name   string
}

// measure returns what a container uses, apart from the files in its attempt's folder. A nil layer uses nothing.
func (l *containerLayer) measure(ctx context.Context, dir attemptDir) diskUse {
	if l == nil {
		return diskUse{}
	}
	response, err := l.engine.client.ContainerInspect(ctx, l.name, client.ContainerInspectOptions{})
	if err != nil {
		return diskUse{}
	}
	details := response.Container

	// Reading the layer directly is quicker than asking, and does not count the holes in sparse files.
	upperDir := ""
	if details.GraphDriver != nil {
		upperDir = details.GraphDriver.Data["UpperDir"]
	}
	layerSize, err := folderSize(ctx, upperDir)
	if err != nil {
		layerSize = l.askSize(ctx)
	}

	use := deletedFromContainer(ctx, details.ID, dir)
	use.inEngine += layerSize
	for _, m := range details.Mounts {
		if m.Type == mount.TypeVolume {
			size, _ := folderSize(ctx, m.Source) // The engine has no quick way to tell an agent that may not look.
			use.inEngine += size
		}
	}
	return use
}

// askSize is for an agent that may not read the engine's files, and for storage
// that does not name a layer's folder, such as Docker's containerd image store.
func (l *containerLayer) askSize(ctx context.Context) container.Bytes {
	response, err := l.engine.client.ContainerInspect(ctx, l.name, client.ContainerInspectOptions{Size: true})
	if err != nil || response.Container.SizeRw == nil {
		return 0
	}
	return container.Bytes(*response.Container.SizeRw)
}

// folderSize returns the space that deleting a folder or a file would free, or as much as it has
// found when ctx ends. It skips what it cannot read, and fails only if that is the folder itself.
func folderSize(ctx context.Context, folder string) (container.Bytes, error) {
	var root syscall.Stat_t
	if err := syscall.Stat(folder, &root); err != nil {
		return 0, err
	}

	var size container.Bytes
	linksSeen := map[uint64]uint64{}
	err := filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		switch {
		case ctx.Err() != nil:
			return fs.SkipAll
		case err != nil && name == folder:
			return err
		case err != nil || syscall.Lstat(name, &stat) != nil:
			return nil //nolint:nilerr // The attempt is running, so its files come and go.
		case entry.IsDir() && stat.Dev != root.Dev:
			return fs.SkipDir
		}

		// A file with several names is freed only with the last of them.
		if !entry.IsDir() && stat.Nlink > 1 {
			linksSeen[stat.Ino]++
			if linksSeen[stat.Ino] != uint64(stat.Nlink) { //nolint:unconvert // The type differs between systems.
				return nil
			}
		}
		size += container.Bytes(stat.Blocks * statBlockBytes)
		return nil
	})
	return size, err
}

// deletedFromFolder returns the space of the files that a plain process has deleted from its folder, but keeps open.
func deletedFromFolder(ctx context.Context, dir attemptDir) container.Bytes {
	folder, err := filepath.EvalSymlinks(dir.scratch())
	if err != nil {
		return 0
	}

	var size container.Bytes
	startedInFolder := func(process string) bool {
		environment, _ := os.ReadFile(process + "/environ")
		return strings.Contains(string(environment), scratchVariable+"="+dir.scratch())
	}
	for _, file := range openDeletedFiles(ctx, startedInFolder) {
		if strings.HasPrefix(file.name, folder+"/") {
			size += file.size
		}
	}
	return size
}

// deletedFromContainer returns the space of the files that a container has deleted, but keeps open.
func deletedFromContainer(ctx context.Context, containerID string, dir attemptDir) diskUse {
	const overlayMagic = 0x794c7630

	// Every engine and cgroup driver puts the container's ID in the name of its cgroup.
	isInContainer := func(process string) bool {
		cgroups, _ := os.ReadFile(process + "/cgroup")
		return strings.Contains(string(cgroups), containerID)
	}

	var use diskUse
	for _, file := range openDeletedFiles(ctx, isInContainer) {
		var stats syscall.Statfs_t
		switch {
		case isSameFileSystem(file.link, string(dir)):
			use.inFolder += file.size
		case syscall.Statfs(file.link, &stats) == nil && stats.Type == overlayMagic:
			use.inEngine += file.size
		}
	}
	return use
}

// A deletedFile has lost its last name, but takes up space while it is open. Many temporary files are like that.
type deletedFile struct {
	// name is the path that it had, and link is a path in /proc that still leads to it.
	name, link string
	size       container.Bytes
}

// openDeletedFiles lists the deleted files of the processes that are chosen by their folder in /proc.
// It finds nothing on systems other than Linux, or in processes that the agent may not look into.
func openDeletedFiles(ctx context.Context, isChosen func(process string) bool) []deletedFile {
	var files []deletedFile
	var seen []os.FileInfo

	processes, _ := filepath.Glob("/proc/[0-9]*") // The pattern is valid.
	for _, process := range processes {
		if ctx.Err() != nil || !isChosen(process) {
			continue
		}
		descriptors, _ := os.ReadDir(process + "/fd")
		for _, descriptor := range descriptors {
			link := process + "/fd/" + descriptor.Name()
			target, _ := os.Readlink(link)
			name, isDeleted := strings.CutSuffix(target, " (deleted)")
			if !isDeleted {
				continue
			}

			info, err := os.Stat(link)
			if err != nil || slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			seen = append(seen, info)
			if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Nlink == 0 {
				files = append(files, deletedFile{name: name, link: link, size: container.Bytes(stat.Blocks * statBlockBytes)})
			}
		}
	}
	return files
}
