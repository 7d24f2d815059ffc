package stage

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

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
	nextflowFolders := a.nextflowWorkdirs()
	for _, output := range a.files.Outputs {
		// If the path ends in a slash, path.Dir returns the output itself, as the user asked.
		folder := path.Dir(output.Path)
		if isPattern(output) {
			folder = patternBase(storage.Pattern(output))
		}

		// Nextflow's scripts are written for an empty working folder, and often run a plain mkdir.
		for _, workdir := range nextflowFolders {
			if isWithin(path.Clean(folder), workdir) {
				folder = workdir
			}
		}
		folders = append(folders, folder)
	}
	return folders
}

// nextflowWrapper matches Nextflow's wrapper in a word of a command, and captures its folder if that is given.
// Older versions run "bash .command.run", and newer ones "bash /work/.command.run 2>&1 | tee ..." in a shell.
var nextflowWrapper = regexp.MustCompile(`(?:^|[\s'";&|(<])([^\s'";&|(<]*/)?\.command\.run(?:$|[\s'";&|)<>])`)

// nextflowWorkdirs returns the working folder of each executor that runs a task of Nextflow's.
func (a *Area) nextflowWorkdirs() []string {
	var workdirs []string
	for _, executor := range a.executors {
		match := nextflowWrapper.FindStringSubmatch(strings.Join(executor.Command, " "))
		if match == nil {
			continue
		}
		if workdir := cmp.Or(executor.Workdir, match[1]); path.IsAbs(workdir) {
			workdirs = append(workdirs, path.Clean(workdir))
		}
	}
	return workdirs
}
