package stage

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/berth-dispatch/berth/lib/container"
)

// A ContainerSpec describes the container of one executor, as far as staging needs to know it.
type ContainerSpec struct {
	Image Image
	User  User

	// ImageVolumes holds the paths that the image declares with VOLUME.
	ImageVolumes []string

	// Workdir is the executor's working folder. It is empty if the executor names none.
	Workdir string

	// NodeFolders holds the paths at which the container mounts folders of the node itself.
	NodeFolders []string
}

// A View is how one container sees an [Area]: as if the staged files had been copied
// into its image. Most of them are mounted instead, since they can be huge.
//
// Making a view changes the area, for example by adding files of the image that a mount
// would hide. [View.Release] undoes that, and must be called before the area is used again.
// Every path in a view is clean, absolute and free of links.
type View struct {
	area *Area
	user User

	// mounted is the set of paths that are mounted from the area.
	mounted pathSet

	// nodeFolders holds where [ContainerSpec.NodeFolders] are, once links are followed. It is nil if there are none.
	nodeFolders pathSet

	// imageVolumes holds where the image's volumes are, once links are followed.
	imageVolumes pathSet

	// volumeMounts has the mounts that take the place of the image's volumes.
	volumeMounts []volumeMount

	// readOnly has the read-only inputs, which are out of the area until the view is released.
	readOnly map[string]readOnlyMount

	// copied holds the files and links that are copied into the container's own file system.
	copied []string

	// widened holds the folders of that file system in which the user needs more permissions.
	widened []Attributes

	// linkedOutputs holds the places that the image's links in an output lead to.
	linkedOutputs []container.Output

	// fromImage has the owner and mode of each path in the area that stands for one in the image.
	fromImage map[string]Attributes

	// seeded holds what was copied from the image into the area, with parents before their contents.
	seeded []seededFile
}

// A Mount shows a path on the node at a path in a container.
type Mount struct {
	Source string
	Target string

	// ReadOnly is set for files that other containers share.
	ReadOnly bool
}

// Mounts returns the bind mounts that the container needs. Every source is inside the area, or is a read-only input.
func (v *View) Mounts() []Mount {
	var mounts []Mount
	targets := pathSet{}
	add := func(name, target string) {
		if targets[target] {
			return // Engines refuse two mounts with one target.
		}
		targets[target] = true

		if source := v.readOnlySource(name); source != "" {
			mounts = append(mounts, Mount{Source: source, Target: target, ReadOnly: true})
		} else {
			mounts = append(mounts, Mount{Source: v.area.HostPath(name), Target: target})
		}
	}

	for _, m := range v.volumeMounts {
		add(m.name, m.declared)
	}
	for _, name := range slices.Sorted(maps.Keys(v.mounted)) {
		add(name, name)
	}
	for _, name := range slices.Sorted(maps.Keys(v.readOnly)) {
		add(name, name)
	}
	return mounts
}

// HasArchive reports whether [View.WriteArchive] has anything to write.
func (v *View) HasArchive() bool {
	return len(v.widened)+len(v.copied) > 0
}

// Copied returns the files that [View.WriteArchive] writes.
func (v *View) Copied() []string {
	return v.copied
}

// WriteArchive writes a tar archive of what the mounts do not provide. It must be
// unpacked at the root of the container before that starts.
func (v *View) WriteArchive(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, folder := range v.widened {
		if err := archive.WriteHeader(folder.header()); err != nil {
			return err
		}
	}
	for _, name := range v.copied {
		if err := v.archiveFile(archive, name); err != nil {
			return wrapFileError(err, "%s could not be copied into the container", name)
		}
	}
	return archive.Close()
}

func (v *View) archiveFile(archive *tar.Writer, name string) error {
	info, err := v.area.root.Lstat(relative(name))
	if err != nil {
		return err
	}
	header := Attributes{Path: name, Owner: v.user.Owner, Mode: info.Mode(), ModTime: info.ModTime()}.header()

	if info.Mode().Type() == fs.ModeSymlink {
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = v.area.root.Readlink(relative(name))
		return errors.Join(err, archive.WriteHeader(header))
	}

	file, err := v.area.openRegular(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()

	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

// Release returns the area to the agent, once the container is gone. It removes what the
// image added, except for what is to be stored. chown is nil if owners cannot be changed.
func (v *View) Release(chown Chowner) error {
	var errs firstError
	if chown != nil && os.Geteuid() != 0 {
		errs.add(v.area.reclaim(chown))
	}
	v.resetImageFolders()
	v.restoreReadOnly()
	v.removeSeeded()
	return errs.err
}
