package stage

import (
	"io"
	"io/fs"
	"slices"
)

// An Image answers questions about the files of a container image.
type Image interface {
	// Describe says what the image has at a path. It does not follow a link at the end of the path.
	Describe(name string) (ImageFile, error)

	// IsSmall reports whether a folder is cheap enough to copy for every container.
	IsSmall(folder string) (bool, error)

	// LinksOutOf returns the symbolic links in a folder, at any depth, that may lead out of it.
	LinksOutOf(folder string) ([]Link, error)

	// Archive returns a path as a tar archive, or nil if the image has no such path.
	Archive(name string) (io.ReadCloser, error)

	// TrueOwner returns who owns a path. archived is the owner in the path's archive, which Podman gets wrong.
	TrueOwner(name string, archived Owner) (Owner, error)
}

// An ImageFile describes one path in an image. The zero value means that there is nothing at the path.
type ImageFile struct {
	Exists bool
	Mode   fs.FileMode

	// ArchivedOwner is a folder's owner according to its archive. [Image.TrueOwner] corrects it.
	ArchivedOwner Owner

	// LinkTarget is set only for a symbolic link. It is absolute, and has no links in it.
	LinkTarget string

	// HasEntries is set for a folder that is not empty.
	HasEntries bool
}

func (f ImageFile) isFolder() bool { return f.Exists && f.Mode.IsDir() }

// A Link is a symbolic link in an image.
type Link struct {
	Path string

	// Target is the link's text as an absolute path. It may lead through other links.
	Target string
}

// An Owner is the user and the group of a file, as a container sees them.
type Owner struct{ UID, GID int }

// A User is who a container runs as. The zero value is root.
type User struct {
	Owner

	// Groups holds the user's supplementary groups.
	Groups []int
}

// These are permissions within one of a mode's three classes: owner, group and others.
const (
	mayWrite  fs.FileMode = 0o2
	maySearch fs.FileMode = 0o1
	mayDoAll  fs.FileMode = 0o7
)

// These move permissions to the owner's class or the group's.
const (
	ownerShift = 6
	groupShift = 3
)

// lacks returns the bits that a file's mode would need for the user to have the wanted permissions.
func (u User) lacks(wanted, mode fs.FileMode, owner Owner) fs.FileMode {
	switch {
	case u.UID == 0:
		return 0
	case u.UID == owner.UID:
		return (wanted << ownerShift) &^ mode
	case u.GID == owner.GID || slices.Contains(u.Groups, owner.GID):
		return (wanted << groupShift) &^ mode
	default:
		return wanted &^ mode
	}
}
