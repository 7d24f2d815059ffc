package realpart

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"
)

// An ImageFile is one entry of an image. A name that ends in a slash is a folder.
type ImageFile struct {
	Name     string
	Mode     int64
	UID, GID int
	Content  string

	// Symlink or HardLink makes the entry a link to that path.
	Symlink  string
	HardLink string
}

// AddImage adds an image with BusyBox and the given files, and returns its full name.
// Each instruction is a line of a Dockerfile, such as "USER 1000".
func (e *Engine) AddImage(t testing.TB, name string, files []ImageFile, instructions ...string) string {
	t.Helper()
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	copyEntries(t, archive, tar.NewReader(bytes.NewReader(e.Layer)))
	for _, file := range files {
		must(t, archive.WriteHeader(file.header()))
		_, err := archive.Write([]byte(file.Content))
		must(t, err)
	}
	must(t, archive.Close())

	image := "localhost/berth-test-" + name + ":1"
	args := []string{"import"}
	for _, instruction := range instructions {
		args = append(args, "--change="+instruction)
	}
	importImage := e.kind.cli(append(args, "-", image)...)
	importImage.Stdin = &layer
	run(t, importImage)
	return image
}

func (f ImageFile) header() *tar.Header {
	header := &tar.Header{Name: f.Name, Mode: f.Mode, Uid: f.UID, Gid: f.GID, Size: int64(len(f.Content))}
	switch {
	case strings.HasSuffix(f.Name, "/"):
		header.Typeflag = tar.TypeDir
	case f.Symlink != "":
		header.Typeflag = tar.TypeSymlink
		header.Linkname = f.Symlink
	case f.HardLink != "":
		header.Typeflag = tar.TypeLink
		header.Linkname = f.HardLink
	}
	return header
}

// Volumes returns the names of all of the engine's volumes.
func (e *Engine) Volumes(t testing.TB) []string {
	t.Helper()
	names, err := e.kind.cli("volume", "ls", "--quiet").Output()
	must(t, err)
	return strings.Fields(string(names))
}

// OpenToGroup lets the members of a group use the engine, as Docker does for the group docker.
func (e *Engine) OpenToGroup(t testing.TB, gid int) {
	t.Helper()
	const keepOwner = -1
	for name, mode := range map[string]os.FileMode{e.dir: 0o710, e.path("sock"): 0o660} {
		must(t, os.Chown(name, keepOwner, gid))
		must(t, os.Chmod(name, mode))
	}
}
