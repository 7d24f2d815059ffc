package realpart

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// AddBashImage gives the engine an image of BusyBox and bash, and returns its name.
func (e *Engine) AddBashImage(t testing.TB) string {
	t.Helper()
	return e.addImage(t, "localhost/berth-test-bash:1", nil)
}

// AddPythonImage is like [Engine.AddBashImage], and adds this machine's Python with one of its Debian packages.
func (e *Engine) AddPythonImage(t testing.TB, debianPackage string) string {
	t.Helper()
	files := map[string]string{"usr/bin/python": "/usr/bin/python3"}
	for path := range strings.Lines(run(t, command("dpkg-query", append([]string{"--listfiles"}, withLibraries(t, debianPackage)...)...))) {
		if path = strings.TrimSpace(path); !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "/usr/share/") {
			continue
		}
		compiled, _ := filepath.Glob(filepath.Join(path, "__pycache__", "*")) // without them, each start takes seconds more
		for _, each := range append(compiled, path) {
			if info, err := os.Stat(each); err == nil && info.Mode().IsRegular() {
				files[each[1:]] = each
			}
		}
	}
	return e.addImage(t, "localhost/berth-test-"+debianPackage+":1", files)
}

// withLibraries returns a Debian package, and the installed libraries of Python and C that it depends on.
// It leaves out the clients of clouds, which come to over a gigabyte.
func withLibraries(t testing.TB, first string) []string {
	t.Helper()
	depends := map[string]string{}
	for line := range strings.Lines(run(t, command("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Pre-Depends}, ${Depends}\n"))) {
		if rest, ok := strings.CutPrefix(line, "installed "); ok {
			name, list, _ := strings.Cut(rest, " ")
			depends[name] = list
		}
	}
	if depends[first] == "" {
		Missing(t, "Debian's package "+first)
	}
	library, all := regexp.MustCompile(`\b(?:python3|z?lib)[\w.+-]*`), []string{first}
	cloud := regexp.MustCompile(`azure|boto|google`)
	for i := 0; i < len(all); i++ {
		for _, name := range library.FindAllString(depends[all[i]], -1) {
			if depends[name] != "" && !cloud.MatchString(name) && !slices.Contains(all, name) {
				all = append(all, name)
			}
		}
	}
	return all
}

// addImage imports BusyBox, bash, and files of this machine by their names in the image.
func (e *Engine) addImage(t testing.TB, image string, files map[string]string) string {
	t.Helper()
	bash := Need(t, "bash-static")
	layer, err := os.Create(e.path("layer.tar"))
	must(t, err)
	defer layer.Close()
	archive := tar.NewWriter(layer)
	must(t, archive.WriteHeader(&tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}))
	for base := tar.NewReader(bytes.NewReader(e.Layer)); ; {
		header, err := base.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		must(t, archive.WriteHeader(header))
		_, err = io.CopyN(archive, base, header.Size)
		must(t, err)
	}
	addFile(t, archive, "bin/bash", bash)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		addFile(t, archive, name, files[name])
	}
	must(t, archive.Close())
	run(t, e.kind.cli("import", "--change=ENV PATH=/usr/bin:/bin", "--change=ENV HOME=/tmp", layer.Name(), image))
	return image
}

// addFile follows links, and keeps the time by which Python tells that a compiled file is current.
func addFile(t testing.TB, archive *tar.Writer, name, from string) {
	t.Helper()
	info, err := os.Stat(from)
	must(t, err)
	data, err := os.ReadFile(from)
	must(t, err)
	must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Size: int64(len(data)), ModTime: info.ModTime()}))
	_, err = archive.Write(data)
	must(t, err)
}
