package stage

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// These limit what is copied into one container's own file system. A copy takes
// disk space twice, and fetching each one back takes a call to the engine.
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
//   - Otherwise the walk goes on inside. The staged files that are directly in the folder
//     are copied into the container. If they are too large for that, the folder is seeded and
//     mounted. If the image's files are too large for that, each staged file is mounted.
//
// A mounted file comes last because it is the only kind that cannot be renamed or removed.
type planner struct {
	*View
	setting Setting

	// replacing holds the request's volumes and input folders, which hide what the image has there.
	replacing pathSet

	// imageVolumes holds where the image's volumes are, once links are followed.
	imageVolumes pathSet

	// streams holds the executors' stdout and stderr files, which the agent writes while the container runs.
	streams pathSet

	// outputs holds the outputs, and the folder that each pattern starts in.
	outputs pathSet
	// plainOutputs holds only the outputs that are not patterns.
	plainOutputs pathSet

	// needs has the permissions that the user must have in folders of the image.
	needs map[string]fs.FileMode

	// seededFolders holds the folders whose contents have been seeded.
	seededFolders pathSet

	copiedFiles int
	copiedBytes int64
}

// NewView works out how a container is to see the area, and prepares the area for that.
func (a *Area) NewView(setting Setting) (*View, error) {
	p := &planner{
		View:          &View{area: a, user: setting.User, mounted: pathSet{}, fromImage: map[string]Attributes{}},
		setting:       setting,
		replacing:     pathSet{},
		imageVolumes:  pathSet{},
		streams:       pathSet{},
		outputs:       pathSet{},
		plainOutputs:  pathSet{},
		needs:         map[string]fs.FileMode{},
		seededFolders: pathSet{},
	}

	steps := []func() error{
		p.dropStaleMirrors,
		p.locateStaged,
		p.locateOutputs,
		p.locateImageVolumes,
		func() error { return p.placeContents("/", false) },
		p.replaceImageVolumes,
		p.openFolders,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			p.removeSeeded()
			return nil, err
		}
	}
	return p.View, nil
}

// locateStaged finds where the volumes, the inputs, the streams and the working folder are in this image.
func (p *planner) locateStaged() error {
	whole := slices.Clone(p.area.files.Volumes)
	parents := pathSet{}
	for i, input := range p.area.files.Inputs {
		if p.area.record.Inputs[i] == wire.Folder {
			whole = append(whole, input.Path)
		} else {
			parents[path.Dir(path.Clean(input.Path))] = true
		}
	}

	// Sorting puts a folder before those inside it, whose links it hides.
	slices.Sort(whole)
	for _, folder := range whole {
		located, err := p.locate(folder)
		if err != nil {
			return err
		}
		p.replacing[located] = true
	}
	for folder := range parents {
		if _, err := p.locate(folder); err != nil {
			return err
		}
	}

	for _, executor := range p.area.executors {
		for _, name := range []string{executor.Stdout, executor.Stderr} {
			if name == "" {
				continue
			}
			located, err := p.locate(name)
			if err != nil {
				return err
			}
			p.streams[located] = true
		}
	}
	return p.locateWorkdir()
}

// locateWorkdir makes sure that the user can write to the working folder, unless the image has files in it.
func (p *planner) locateWorkdir() error {
	if !container.CanStage(p.setting.Workdir) {
		return nil
	}
	workdir, err := p.locate(p.setting.Workdir)
	if err != nil {
		return err
	}

	inImage, err := p.describe(workdir)
	if !inImage.HasEntries {
		p.need(workdir, mayDoAll)
	}
	return err
}

// locateImageVolumes finds the image's volumes, and adds to the area those that may get
// outputs. The engine would keep such a volume's files where outputs are not looked for.
func (p *planner) locateImageVolumes() error {
	for _, declared := range p.setting.ImageVolumes {
		volume, err := p.locate(declared)
		if err != nil {
			return err
		}
		if !container.CanStage(volume) {
			continue
		}
		p.imageVolumes[volume] = true

		isInOutput := p.outputs.covers(volume)
		if isInOutput {
			p.need(volume, mayDoAll)
		}
		if isInOutput || p.hasOutputIn(volume) {
			if err := p.area.MakeFolder(volume); err != nil {
				return wrapFileError(err, "the image's volume %s could not be made", declared)
			}
		}
	}
	return nil
}

func (p *planner) hasOutputIn(folder string) bool {
	for output := range p.outputs {
		if isWithin(output, folder) {
			return true
		}
	}
	return false
}

// replaceImageVolumes mounts a part of the area at each of the image's volumes that is in a mount. Without
// that, the engine would mount a volume of its own on top, which would hide inputs and swallow outputs.
func (p *planner) replaceImageVolumes() error {
	for _, declared := range p.setting.ImageVolumes {
		declared = path.Clean("/" + declared)
		volume, err := p.area.realPath(declared)
		if err != nil {
			return err
		}
		if !p.mounted.covers(volume) {
			continue
		}

		// The request's own volume begins empty, whatever the image has.
		isRequested := slices.ContainsFunc(p.area.files.Volumes, func(v string) bool { return path.Clean(v) == declared })
		if !isRequested && !p.seededFolders.covers(volume) {
			if err := p.seedVolume(volume); err != nil {
				return wrapFileError(err, "the image's volume %s could not be made", declared)
			}
		}
		if err := p.area.makeMountPoint(volume); err != nil {
			return wrapFileError(err, "the image's volume %s could not be made", declared)
		}

		// The engine leaves out its own volume only if a mount has the name that the image declares.
		replacement := Mount{Source: p.area.HostPath(volume), Target: declared}
		if !slices.Contains(p.volumeMounts, replacement) {
			p.volumeMounts = append(p.volumeMounts, replacement)
		}
	}
	return nil
}

// makeMountPoint creates a folder, unless a regular file is at its path.
func (a *Area) makeMountPoint(name string) error {
	info, err := a.stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return a.MakeFolder(name)
	}
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return errors.New("an earlier executor left a pipe or a device there")
	}
	return err
}

// seedVolume seeds a volume of the image that is inside a folder which hides the image's other files.
func (p *planner) seedVolume(volume string) error {
	inImage, err := p.setting.Image.Describe(volume)
	if err != nil || !inImage.isFolder() {
		return err
	}
	if err := p.area.makeMountPoint(volume); err != nil {
		return err
	}
	if info, err := p.area.stat(volume); err != nil || !info.IsDir() {
		return err
	}

	if err := p.takeAttributes(volume, inImage); err != nil {
		return err
	}
	return p.seed(volume)
}

// placeFolder decides how the container gets one of the area's folders.
func (p *planner) placeFolder(folder string) error {
	inImage, err := p.setting.Image.Describe(folder)
	if err != nil {
		return err
	}

	switch {
	case inImage.LinkTarget != "" && !p.replacing[folder]:
		// This link was not mirrored, as it leads somewhere like /dev/shm. The engine follows it for a mount.
		return p.placeContents(folder, true)
	case !inImage.isFolder():
		p.mounted[folder] = true
		if folder == tmpFolder {
			p.fromImage[folder] = Attributes{Path: folder, Mode: fs.ModeDir | fs.ModeSticky | anyUser}
		}
		return nil
	case !inImage.HasEntries, p.replacing[folder]:
		p.mounted[folder] = true
		return p.takeAttributes(folder, inImage)
	case folder == tmpFolder, p.imageVolumes[folder]:
		return p.seedAndMount(folder)
	default:
		return p.placeContents(folder, isManagedByEngine(folder))
	}
}

func (p *planner) seedAndMount(folder string) error {
	inImage, err := p.setting.Image.Describe(folder)
	if err != nil {
		return err
	}
	p.mounted[folder] = true
	if err := p.takeAttributes(folder, inImage); err != nil {
		return err
	}
	return p.seed(folder)
}

// placeContents places what the area has in a folder where the image has files of its own.
func (p *planner) placeContents(folder string, mountEachFile bool) error {
	entries, err := p.area.readEntries(folder)
	if err != nil {
		return err
	}

	canCopy := !mountEachFile && p.fitsCopyLimits(entries)
	if !canCopy && !mountEachFile && folder != "/" {
		isSmall, err := p.setting.Image.IsSmall(folder)
		if err != nil {
			return err
		}
		if isSmall {
			return p.seedAndMount(folder)
		}
	}

	p.need(folder, maySearch)
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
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
		if entry.Mode().IsRegular() {
			files++
			bytes += entry.Size()
		}
	}
	return p.copiedFiles+files <= maxCopiedFiles && p.copiedBytes+bytes <= maxCopiedBytes
}

// placeFile copies or mounts one file. It ignores devices and named pipes.
func (p *planner) placeFile(name string, info fs.FileInfo, canCopy bool) error {
	isRegular := info.Mode().IsRegular()
	if isRegular && (!canCopy || p.streams[name] || p.imageVolumes[name]) {
		p.mounted[name] = true
		return nil
	}

	inImage, err := p.setting.Image.Describe(name)
	switch {
	case err != nil:
		return err
	case isRegular && inImage.isFolder():
		p.mounted[name] = true // The engine refuses this, whereas a copy would delete the folder.
	case isRegular:
		p.copied = append(p.copied, name)
		p.copiedFiles++
		p.copiedBytes += info.Size()
	case info.Mode().Type() == fs.ModeSymlink && !inImage.isFolder() && inImage.LinkTarget == "":
		// Never mount a symbolic link. The engine would resolve it on the node,
		// and so give the container one of the node's own files.
		p.copied = append(p.copied, name)
	}
	return nil
}
