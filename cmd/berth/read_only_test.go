package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// refuses is a shell function that fails if its command succeeds.
const refuses = `refuses() { if sh -c "$1" 2>/dev/null; then echo "allowed: $1"; exit 1; fi; }; `

// readOnlyCases are also run with an agent that is not root.
func readOnlyCases(images viewImages) map[string]viewCase {
	fromStdin := shellIn(images.stranger, "cat; cat /work/new/a /ref/sub/f /mnt/real/l /link/l; /ref/tool; "+refuses+
		"refuses 'echo x > /work/new/a'")
	fromStdin.Stdin = "/work/new/a"

	return map[string]viewCase{
		"read-only inputs among other files": {
			inputs: map[string]string{"/work/own": "own\n"},
			readOnly: map[string]string{
				"/ref": privateFolder, "/work/old/a": "a\n", "/opt/app/b": "b\n", "/link/l": "l\n", "/data": privateFolder,
				"/out/kept": privateFolder,
			},
			outputs: []string{"/out", "/data/made"},
			executors: []container.Executor{
				shellIn(images.volumes, refuses+"for f in /ref/sub/f /work/old/a /opt/app/b /link/l /data/sub/f /out/kept/tool; do "+
					`refuses "echo x >> $f"; refuses "rm $f"; refuses "chmod 0 $f"; refuses "ln $f /work/hard"; done; `+
					"refuses 'touch /ref/new'; cat /opt/app/tool /opt/app/b; echo x >> /work/own; echo m > /data/made; "+
					"touch /work/old/index; mv /work/old /work/new; ln -s /ref/sub/f /opt/app/b /out"),
				fromStdin,
			},
			wantLog: "tool\nb\na\na\nf\nl\nl\nran\n",
			wantStored: map[string]string{
				"out/f": "f\n", "out/b": "b\n", "out/kept/sub/f": "f\n", "out/kept/tool": "echo ran", "data/made": "m\n",
			},
		},
		"a read-only folder to which the engine adds files": {
			readOnly:  map[string]string{"/etc": privateFolder},
			executors: []container.Executor{shellIn(realpart.Image, refuses+"refuses 'echo x > /etc/tool'; cat /etc/sub/f")},
			wantLog:   "f\n",
		},
	}
}

func manyReadOnlyInputs() map[string]viewCase {
	inputs := map[string]string{}
	for i := range 1200 {
		inputs[fmt.Sprintf("/work/in/%d/f", i)] = "f\n"
	}
	return map[string]viewCase{
		"over a thousand read-only inputs": {
			readOnly: inputs,
			outputs:  []string{"/work/count"},
			executors: []container.Executor{shellIn(realpart.Image, refuses+"refuses 'echo x > /work/in/7/f'; "+
				"cat /work/in/*/f | wc -l > /work/count; grep -c /work/ /proc/mounts")},
			wantLog:    "1\n",
			wantStored: map[string]string{"work/count": "1200\n"},
		},
	}
}

// privateFolder stands for a folder that only its owner may read, which writePrivateFolder makes.
const privateFolder = "FOLDER"

func writePrivateFolder(t *testing.T, dir string, owner int) {
	writeFiles(t, dir, map[string]string{"sub/f": "f\n", "tool": "echo ran"})
	for name, mode := range map[string]os.FileMode{".": 0o700, "sub": 0o700, "sub/f": 0o600, "tool": 0o700} {
		must(t, os.Chmod(filepath.Join(dir, name), mode))
		must(t, os.Chown(filepath.Join(dir, name), owner, owner))
	}
}

// testCachedObjects runs plain processes, whose inputs are copies even if they are read-only.
func testCachedObjects(t *testing.T, s *server, s3 *flakyS3) {
	run := func(want string) {
		t.Helper()
		output := s.mustRun("run --input s3://bucket/admin/ref/=/ref:ro --input s3://bucket/admin/ref/a=/a -w / -- sh ref/script")
		assertContains(t, output, want)
	}
	const download = "GET/bucket/admin/ref/abytes=0-2"
	s3.request(http.MethodPut, "admin/ref/script", "cat a ref/a; echo x > a; echo x > ref/a")
	s3.request(http.MethodPut, "admin/ref/a", "old")

	run("oldold")
	firstDownload := s3.position(download)
	run("oldold")
	assertEqual(t, s3.position(download), firstDownload)

	s3.request(http.MethodPut, "admin/ref/a", "new")
	run("newnew")
}

func TestTheCacheGivesWayToContainers(t *testing.T) {
	t.Parallel()
	s := startServer(t, "instance_types: [{name: small, cpus: 1, memory: 1GiB, disk: 32MiB, price: 0.1}]\n"+
		"runtime: process\nstorage: {allow: [FOLDER/data]}\ndefaults: {max_attempts: 1}")
	mountSmallDisk(t, s.path("state/nodes"), "32m")
	writeFiles(t, s.path("data"), map[string]string{"small": strings.Repeat("x", 8<<20), "large": strings.Repeat("x", 26<<20)})
	cached := func() int {
		files, _ := filepath.Glob(s.path("state/nodes/*/agent/cache/*"))
		return len(files)
	}
	fillCache := func() {
		// A file is not cached in the first moments after it is written.
		realpart.Eventually(t, func() error {
			s.mustRun("run --input " + s.path("data/small") + "=/in -- true")
			if cached() == 0 {
				return os.ErrNotExist
			}
			return nil
		})
	}

	fillCache()
	s.mustRun("run --disk 28MiB -- dd if=/dev/zero of=filler bs=1M count=26")
	assertEqual(t, cached(), 0)

	// This input fits only once, and only if nothing else is kept.
	fillCache()
	s.mustRun("run --input " + s.path("data/large") + "=/in -- true")
	assertEqual(t, cached(), 0)
}

func TestAnInputFlagMayBeReadOnly(t *testing.T) {
	var inputs []container.Input
	for _, text := range []string{"https://h/a?b=c=/in:ro", "/a=/in", "/a=/in:ro:rw"} {
		must(t, inputFlag(&inputs).Set(text))
	}
	assertEqual(t, inputs, []container.Input{
		{URL: "https://h/a?b=c", Path: "/in", ReadOnly: new(true)},
		{URL: "/a", Path: "/in"},
		{URL: "/a", Path: "/in:ro", ReadOnly: new(false)},
	})
}
