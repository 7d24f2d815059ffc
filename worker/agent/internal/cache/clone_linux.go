package cache

import (
	"os"

	"golang.org/x/sys/unix"
)

// canClone reports whether a copy of a file in dir shares the original's blocks, as on XFS and Btrfs.
func canClone(dir string) bool {
	var files [2]*os.File
	for i := range files {
		file, err := os.CreateTemp(dir, "probe")
		if err != nil {
			return false
		}
		defer file.Close()
		_ = os.Remove(file.Name()) // If it stays, it is empty.
		files[i] = file
	}
	return unix.IoctlFileClone(int(files[0].Fd()), int(files[1].Fd())) == nil
}
