package stage

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/berth-dispatch/berth/lib/wire"
)

// Mounts returns the paths to bind-mount into a container so that it sees the whole area.
//
// Mounting a folder hides whatever the image has there. Mounts therefore calls
// imageHasFiles for each folder. If the image has files in it, the folder's
// contents are mounted one by one instead. Volumes, input folders and /tmp are
// always mounted whole.
func (a *Area) Mounts(imageHasFiles func(folder string) (bool, error)) ([]string, error) {
	mountWhole := a.foldersToMountWhole()

	var mounts []string
	err := fs.WalkDir(a.root.FS(), ".", func(relative string, entry fs.DirEntry, err error) error {
		if err != nil || relative == "." {
			return err
		}
		name := "/" + relative

		if !entry.IsDir() {
			// Never mount a symbolic link. The engine would resolve it on the node,
			// and so give the container one of the node's own files.
			if entry.Type().IsRegular() {
				mounts = append(mounts, name)
			}
			return nil
		}

		if !mountWhole[name] {
			wouldHideFiles, err := imageHasFiles(name)
			if err != nil {
				return err
			}
			if wouldHideFiles {
				return nil // The walk continues inside the folder.
			}
		}
		mounts = append(mounts, name)
		return fs.SkipDir
	})
	return mounts, err
}

// foldersToMountWhole returns the set of folders that may hide the image's files.
func (a *Area) foldersToMountWhole() map[string]bool {
	folders := map[string]bool{"/tmp": true} // Images keep nothing that matters in /tmp.
	for _, volume := range a.files.Volumes {
		folders[path.Clean(volume)] = true
	}
	for i, input := range a.files.Inputs {
		if a.record.Inputs[i] == wire.Folder {
			folders[path.Clean(input.Path)] = true
		}
	}
	return folders
}

// isMounted reports whether a path is one of the mounts, or is inside one.
func isMounted(mounts []string, name string) bool {
	return slices.ContainsFunc(mounts, func(mount string) bool {
		return name == mount || strings.HasPrefix(name, mount+"/")
	})
}
