package stage

// This file has the two ways to change the owners of staged files: directly, or through a container engine.

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
)

// A Chowner changes the owners of files in an [Area].
type Chowner interface {
	// AgentIDs returns the IDs that the agent's files may have inside a container, with the most likely first.
	AgentIDs() []Owner

	// Chown gives each path its owner. The paths have their modes and times already.
	Chown(changes []Attributes) error
}

// DirectChowner returns the [Chowner] for an agent that is root, and whose IDs mean the same in a container.
func (a *Area) DirectChowner() Chowner { return directChowner{root: a.root} }

type directChowner struct{ root *os.Root }

func (directChowner) AgentIDs() []Owner { return []Owner{{UID: os.Geteuid(), GID: os.Getegid()}} }

func (c directChowner) Chown(changes []Attributes) error {
	for _, change := range changes {
		if err := c.root.Lchown(relative(change.Path), change.Owner.UID, change.Owner.GID); err != nil {
			return err
		}
		// Changing the owner of a file clears these two bits.
		if change.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			if err := c.root.Chmod(relative(change.Path), change.Mode); err != nil {
				return err
			}
		}
	}
	return nil
}

// ChownByArchive changes owners for an agent that may not do so itself. It writes a tar archive
// with the new owners, and unpack must make a container engine unpack that at the root of the area.
//
// An entry for a folder that exists only sets its attributes. An entry for a file would
// replace it, so each file gets a new hard link instead, which shares the file's owner.
func (a *Area) ChownByArchive(changes []Attributes, unpack func(write func(io.Writer) error) error) error {
	links, err := os.MkdirTemp(a.root.Name(), ".links-")
	if err != nil {
		return err
	}

	err = unpack(func(w io.Writer) error {
		archive := tar.NewWriter(w)
		for i, change := range changes {
			if !change.Mode.IsDir() && !change.Mode.IsRegular() {
				continue
			}
			header := change.header()
			if change.Mode.IsRegular() {
				header.Typeflag = tar.TypeLink
				header.Linkname = header.Name
				header.Name = path.Join(path.Base(links), strconv.Itoa(i))
			}
			if err := archive.WriteHeader(header); err != nil {
				return err
			}
		}
		return archive.Close()
	})
	return errors.Join(err, os.RemoveAll(links))
}
