package stage

import (
	"io/fs"
	"path"
)

// These limit what is copied into one container's own file system. A copy takes
// disk space twice, and fetching each one back can take a call to the engine.
const (
	maxCopiedFiles = 32
	maxCopiedBytes = 64 << 20
)

// tmpFolder is always mounted whole if anything is staged in it, so that executors share it.
const tmpFolder = "/tmp"

// A planner makes a [View]. It walks the area from the root, and chooses for each folder:
//
//   - If the image has nothing in the folder, the folder is mounted.
//   - If the folder is /tmp or a volume of the image, the image's files are seeded, which
//     means copied into the area, and the folder is mounted.
//   - Otherwise the walk goes on inside, and the staged files that are directly in the folder
//     are copied into the container.
//   - If those files are too large to copy, the folder is seeded and mounted instead.
//   - If the image's files are too large to seed, each staged file is mounted by itself. That is
//     the last choice, because a file that is a mount cannot be renamed or removed.
//
// Read-only inputs then get mounts of their own on top: see read_only_mounts.go.
type planner struct {
	*View
	spec ContainerSpec

	// hidesImage holds the request's volumes and input folders, which hide what the image has there.
	hidesImage pathSet

	// streams holds the executors' stdout and stderr files, which the agent writes while the container runs.
	streams pathSet

	// outputs holds the outputs, and the folder that each pattern starts in.
	outputs pathSet
	// plainOutputs holds only the outputs that are not patterns.
	plainOutputs pathSet

	// required has the permissions that the user must have in folders of the image.
	required map[string]fs.FileMode

	// seededFolders holds the folders whose contents have been seeded.
	seededFolders pathSet

	// These count what is copied into the container, for maxCopiedFiles and maxCopiedBytes.
	copiedFiles int
	copiedBytes int64
}

// NewView works out how a container is to see the area, and prepares the area for that.
func (a *Area) NewView(spec ContainerSpec) (*View, error) {
	if a.readOnly.lostErr != nil {
		return nil, a.readOnly.lostErr
	}
	view := &View{
		area:         a,
		user:         spec.User,
		mounted:      pathSet{},
		imageVolumes: pathSet{},
		fromImage:    map[string]Attributes{},
	}
	p := &planner{
		View:          view,
		spec:          spec,
		hidesImage:    pathSet{},
		streams:       pathSet{},
		outputs:       pathSet{},
		plainOutputs:  pathSet{},
		required:      map[string]fs.FileMode{},
		seededFolders: pathSet{},
	}

	steps := []func() error{
		p.dropStaleMirrors,
		p.locateStaged,
		p.locateNodeFolders,
		p.locateOutputs,
		p.locateImageVolumes,
		func() error { return p.placeContents("/", preferCopies) },
		p.replaceImageVolumes,
		p.widenFolderModes,
		p.mountReadOnly,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			p.restoreReadOnly()
			p.removeSeeded()
			return nil, err
		}
	}
	return p.View, nil
}

// placeFolder decides how the container gets one of the area's folders.
func (p *planner) placeFolder(folder string) error {
	inImage, err := p.spec.Image.Describe(folder)
	if err != nil {
		return err
	}

	switch {
	case inImage.LinkTarget != "" && !p.hidesImage[folder]:
		// This link was not mirrored, as it leads somewhere like /dev/shm. The engine follows it for a mount.
		return p.placeContents(folder, onlyMounts)
	case !inImage.isFolder():
		p.mounted[folder] = true
		if folder == tmpFolder {
			// The image has no /tmp, so this one gets the usual owner and mode: root and 1777.
			p.fromImage[folder] = Attributes{Path: folder, Mode: fs.ModeDir | fs.ModeSticky | anyUser}
		}
		return nil
	case !inImage.HasEntries, p.hidesImage[folder]:
		p.mounted[folder] = true
		return p.useImageAttributes(folder, inImage)
	case folder == tmpFolder, p.imageVolumes[folder]:
		return p.seedAndMount(folder)
	case isManagedByEngine(folder):
		return p.placeContents(folder, onlyMounts)
	default:
		return p.placeContents(folder, preferCopies)
	}
}

func (p *planner) seedAndMount(folder string) error {
	inImage, err := p.spec.Image.Describe(folder)
	if err != nil {
		return err
	}
	p.mounted[folder] = true
	if err := p.useImageAttributes(folder, inImage); err != nil {
		return err
	}
	return p.seed(folder)
}

// A filePlacement says how the staged files that are directly in one of the image's folders may reach the container.
type filePlacement int

const (
	preferCopies filePlacement = iota
	onlyMounts
)

// placeContents places what the area has in a folder where the image has files of its own.
func (p *planner) placeContents(folder string, placement filePlacement) error {
	entries, err := p.area.readEntries(folder)
	if err != nil {
		return err
	}

	canCopy := placement == preferCopies && p.fitsCopyLimits(entries)
	isTooLargeToCopy := placement == preferCopies && !canCopy
	if isTooLargeToCopy && folder != "/" {
		isSmall, err := p.spec.Image.IsSmall(folder)
		if err != nil {
			return err
		}
		if isSmall {
			return p.seedAndMount(folder)
		}
	}

	p.require(folder, maySearch)
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if p.nodeFolders[name] {
			continue // It is the mount point that the engine made for an earlier executor.
		}
		if entry.IsDir() {
			err = p.placeFolder(name)
		} else {
			err = p.placeFile(name, entry, canCopy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isManagedByEngine reports whether engines add files of their own to a folder, such as
// /etc/hosts. Only a mount of a single file is sure to leave those alone, or to replace one.
func isManagedByEngine(folder string) bool {
	return folder == "/etc" || folder == "/run"
}

// fitsCopyLimits reports whether the regular files among a folder's entries can be copied into the container.
func (p *planner) fitsCopyLimits(entries []fs.FileInfo) bool {
	files, bytes := 0, int64(0)
	for _, entry := range entries {
		if entry.Mode().IsRegular() && !p.area.isReadOnly(entry) {
			files++
			bytes += entry.Size()
		}
	}
	return p.copiedFiles+files <= maxCopiedFiles && p.copiedBytes+bytes <= maxCopiedBytes
}

// placeFile copies or mounts one file. It ignores devices and named pipes.
func (p *planner) placeFile(name string, info fs.FileInfo, canCopy bool) error {
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		// Never mount a symbolic link. The engine would resolve it on the node,
		// and so give the container one of the node's own files.
		inImage, err := p.spec.Image.Describe(name)
		if err == nil && !inImage.isFolder() && inImage.LinkTarget == "" {
			p.copied = append(p.copied, name)
		}
		return err
	case !info.Mode().IsRegular(): // It is a device or a named pipe.
	case !canCopy || p.streams[name] || p.imageVolumes[name] || p.area.isReadOnly(info):
		p.mounted[name] = true
	default:
		// Asking the image what it has here would cost a call for each file. The engine refuses to replace a folder.
		p.copied = append(p.copied, name)
		p.copiedFiles++
		p.copiedBytes += info.Size()
	}
	return nil
}
