package stage

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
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

// GiveToUser makes the container's user the owner of the mounted files. A path that stands for
// one in the image gets the image's owner and mode instead. If chown is nil or fails, every
// user is allowed to read and write everything.
func (v *View) GiveToUser(chown Chowner) error {
	if v.user.UID == 0 {
		v.area.openInputFolders()
	}
	if chown == nil {
		v.allowAllUsers()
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
		v.allowAllUsers()
	}
	v.area.earlierUsers[v.user.UID] = true
	return err
}

// openInputFolders lets every user write in the input folders. A command that starts as root may
// become any user, as gosu does. It is done once, so that a mode which an executor chooses is kept.
func (a *Area) openInputFolders() {
	for _, folder := range a.closedFolders {
		resolved, err := a.resolve(folder)
		if info, statErr := a.stat(folder); err == nil && statErr == nil && info.IsDir() {
			_ = a.root.Chmod(resolved, anyUser) // If this fails, root can still write there.
		}
	}
	a.closedFolders = nil
}

// ownerChanges returns the mounted paths that have the wrong owner. agent is how a container sees the agent.
func (v *View) ownerChanges(agent Owner) ([]Attributes, error) {
	var changes []Attributes
	err := v.walkMounted(func(name string, info fs.FileInfo) error {
		current := ownerOf(info)
		isOwnedByAgent := current.UID == os.Geteuid()
		wanted, isFromImage := v.fromImage[name]
		if !isFromImage {
			// Any other owner is one that an executor chose on purpose.
			if !isOwnedByAgent && !v.area.earlierUsers[current.UID] {
				return nil
			}
			wanted = Attributes{Path: name, Owner: v.user.Owner, Mode: info.Mode()}
		}

		if isOwnedByAgent && current.GID == os.Getegid() {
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

// setImageModes gives each path that stands for one in the image the image's mode.
// A folder comes after its contents, since its mode may lock the agent out.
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

// allowAllUsers lets every user read and write the mounted files. It ignores errors, since
// the agent cannot change a file that an earlier executor made as another user.
func (v *View) allowAllUsers() {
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

// resetImageFolders takes the image's owners and modes off the area's folders, since the next image may differ.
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
		others, err := a.unlockOwnAndListOthers()
		if err != nil || len(others) == 0 {
			return err
		}

		// If the last change had no effect, that candidate is not the agent's ID.
		if len(previous) > 0 && previous[0].Path == others[0].Path {
			candidates = candidates[1:]
		}
		if len(candidates) == 0 {
			return fmt.Errorf("the container engine did not change the owner of %s", others[0].Path)
		}

		for i := range others {
			others[i].Owner = candidates[0]
		}
		if err := chown.Chown(others); err != nil {
			return err
		}
		previous = others
	}
}

// unlockOwnAndListOthers makes the agent's own files and folders readable, and returns those that
// have another owner. It is one walk, because a folder must be readable before its contents can be listed.
func (a *Area) unlockOwnAndListOthers() ([]Attributes, error) {
	const ownerRead, ownerAll fs.FileMode = 0o400, 0o700

	var others []Attributes
	err := a.walkEntries("/", func(name string, info fs.FileInfo) error {
		needed := ownerRead
		if info.IsDir() {
			needed = ownerAll
		} else if !info.Mode().IsRegular() {
			return nil
		}

		if ownerOf(info).UID != os.Geteuid() {
			others = append(others, Attributes{Path: name, Mode: info.Mode() | needed, ModTime: info.ModTime()})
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
	return others, err
}

// ownerOf returns a file's owner as the node sees it.
func ownerOf(info fs.FileInfo) Owner {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return Owner{}
	}
	return Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}
