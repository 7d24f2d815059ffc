package stage

import (
	"path"
	"slices"

	"github.com/berth-dispatch/berth/lib/storage"
)

// makeRequiredFolders creates the folders that must exist before a command starts.
func (a *Area) makeRequiredFolders() error {
	for _, folder := range a.requiredFolders() {
		if err := a.MakeFolder(folder); err != nil {
			return wrapFileError(err, "the folder %s could not be made", folder)
		}
	}
	return nil
}

// requiredFolders returns the volumes, and the parent of each output. The outputs themselves
// are not created, because some commands fail if their output folder already exists.
func (a *Area) requiredFolders() []string {
	folders := slices.Clone(a.files.Volumes)
	for _, output := range a.files.Outputs {
		// If the path ends in a slash, path.Dir returns the output itself, as the user asked.
		folder := path.Dir(output.Path)
		if isPattern(output) {
			folder = patternBase(storage.Pattern(output))
		}
		folders = append(folders, folder)
	}
	return folders
}
