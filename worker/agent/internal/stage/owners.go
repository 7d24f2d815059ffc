package stage

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Attributes are what a path is to look like in a container.
type Attributes struct {
	Path    string
	Owner   Owner
	Mode    fs.FileMode
	ModTime time.Time
}

// header returns the tar header of a folder or of an empty file with these attributes.
func (at Attributes) header() *tar.Header {
	header := &tar.Header{
		Name:     at.Path[1:],
		Typeflag: tar.TypeReg,
		Mode:     int64(at.Mode.Perm()),
		Uid:      at.Owner.UID,
		Gid:      at.Owner.GID,
		ModTime:  at.ModTime,
		Format:   tar.FormatPAX, // The other formats round times to seconds.
	}
	if at.Mode.IsDir() {
		header.Name += "/"
		header.Typeflag = tar.TypeDir
	}

	special := map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}
	for flag, bit := range special {
		if at.Mode&flag != 0 {
			header.Mode |= bit
		}
	}
	return header
}

// A Chowner changes the owners of files in an [Area].
type Chowner interface {
	// AgentIDs returns who the agent may be, as a container sees it, with the most likely first.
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

// ChownByArchive changes owners without the right to do so. unpack must have a container
// engine unpack the archive that its argument writes, at the root of the area.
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

// HandOver gives the mounted files to the container's user, and gives what stands for a
// part of the image the image's owner and mode. If chown is nil or fails, it lets every
// user read and write everything instead.
func (v *View) HandOver(chown Chowner) error {
	if chown == nil {
		v.openToAll()
		return nil
	}

	changes, err := v.ownerChanges(chown.AgentIDs()[0])
	if err == nil {
		err = v.setImageModes()
	}
	if err == nil && len(changes) > 0 {
		err = chown.Chown(changes)
	}
	if err != nil {
		v.resetImageFolders()
		v.openToAll()
	}
	v.area.earlierUsers[v.user.UID] = true
	return err
}

// ownerChanges returns the mounted paths that have the wrong owner. agent is how a container sees the agent.
func (v *View) ownerChanges(agent Owner) ([]Attributes, error) {
	var changes []Attributes
	err := v.walkMounted(func(name string, info fs.FileInfo) error {
		current := ownerOf(info)
		isAgents := current.UID == os.Geteuid()
		wanted, isFromImage := v.fromImage[name]
		if !isFromImage {
			// Any other owner is one that an executor chose on purpose.
			if !isAgents && !v.area.earlierUsers[current.UID] {
				return nil
			}
			wanted = Attributes{Path: name, Owner: v.user.Owner, Mode: info.Mode()}
		}

		if isAgents && current.GID == os.Getegid() {
			current = agent
		}
		if wanted.Owner != current {
			wanted.ModTime = info.ModTime()
			changes = append(changes, wanted)
		}
		return nil
	})
	return changes, err
}

// setImageModes does a folder after its contents, since its mode may lock the agent out.
func (v *View) setImageModes() error {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(v.fromImage))) {
		mode := v.fromImage[name].Mode
		if mode.Type() == fs.ModeSymlink {
			continue
		}
		if err := v.area.root.Chmod(relative(name), mode); err != nil {
			return err
		}
	}
	return nil
}

// openToAll ignores errors, since the agent cannot change a file that an earlier executor made as another user.
func (v *View) openToAll() {
	const readWriteBits = 0o666

	_ = v.walkMounted(func(name string, info fs.FileInfo) error {
		if info.IsDir() {
			_ = v.area.root.Chmod(relative(name), anyUser)
		} else if info.Mode().IsRegular() {
			_ = v.area.root.Chmod(relative(name), info.Mode()|readWriteBits)
		}
		return nil
	})
}

func (v *View) walkMounted(visit func(name string, info fs.FileInfo) error) error {
	for name := range v.mounted {
		if err := v.area.walkEntries(name, visit); err != nil {
			return err
		}
	}
	return nil
}

// resetImageFolders makes the folders that stood for the image's ordinary ones again, since the next image may differ.
func (v *View) resetImageFolders() {
	for _, name := range slices.Sorted(maps.Keys(v.fromImage)) {
		info, err := v.area.root.Lstat(relative(name))
		if err != nil || !info.IsDir() {
			continue
		}
		// If these fail, the next executor sees the folder as this one did.
		_ = v.area.root.Lchown(relative(name), os.Geteuid(), os.Getegid())
		_ = v.area.root.Chmod(relative(name), anyUser)
	}
}

// reclaim gives an agent that is not root all of the area's files, so that it can store and delete them.
func (a *Area) reclaim(chown Chowner) error {
	candidates := chown.AgentIDs()
	var previous []Attributes

	// What is inside an unreadable folder is found only in the next round.
	for {
		foreign, err := a.findForeign()
		if err != nil || len(foreign) == 0 {
			return err
		}

		if len(previous) > 0 && previous[0].Path == foreign[0].Path {
			candidates = candidates[1:]
		}
		if len(candidates) == 0 {
			return fmt.Errorf("the container engine did not change the owner of %s", foreign[0].Path)
		}

		for i := range foreign {
			foreign[i].Owner = candidates[0]
		}
		if err := chown.Chown(foreign); err != nil {
			return err
		}
		previous = foreign
	}
}

// findForeign returns the files and folders that the agent does not own. It lets the agent use those that it does own.
func (a *Area) findForeign() ([]Attributes, error) {
	const ownerRead, ownerAll fs.FileMode = 0o400, 0o700

	var foreign []Attributes
	err := a.walkEntries("/", func(name string, info fs.FileInfo) error {
		needed := ownerRead
		if info.IsDir() {
			needed = ownerAll
		} else if !info.Mode().IsRegular() {
			return nil
		}

		if ownerOf(info).UID != os.Geteuid() {
			foreign = append(foreign, Attributes{Path: name, Mode: info.Mode() | needed, ModTime: info.ModTime()})
			const listByAll = 0o055
			if info.IsDir() && info.Mode()&listByAll != listByAll {
				return fs.SkipDir
			}
			return nil
		}
		if info.Mode()&needed != needed {
			return a.root.Chmod(relative(name), info.Mode()|needed)
		}
		return nil
	})
	return foreign, err
}

// ownerOf returns a file's owner as the node sees it.
func ownerOf(info fs.FileInfo) Owner {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return Owner{}
	}
	return Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}
