package agent

import (
	"archive/tar"
	"bytes"
	"io"
	"slices"
	"testing"

	docker "github.com/moby/moby/api/types/container"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// Tests have no SELinux, so this only checks that the request equals that of "docker run -v SOURCE:TARGET:Z".
func TestMountsAreRelabelled(t *testing.T) {
	var config docker.HostConfig
	addMount(&config, stage.Mount{Source: "/state/scratch/in", Target: "/in"})

	if want := []string{"/state/scratch/in:/in:Z"}; !slices.Equal(config.Binds, want) {
		t.Errorf("got %q, want %q", config.Binds, want)
	}
}

// The base64 of this name has the two characters in which Podman's alphabet differs from Docker's.
func TestBothEnginesDescriptionsOfAPathAreRead(t *testing.T) {
	for _, header := range []string{"eyJuYW1lIjoiPz8/Pj4+In0=", "eyJuYW1lIjoiPz8_Pj4-In0="} {
		if stat := decodePathStat(header); stat == nil || stat.Name != "???>>>" {
			t.Errorf("%s was read as %+v", header, stat)
		}
	}
}

func TestOnlyLinksThatMayLeaveAFolderAreListed(t *testing.T) {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, link := range [][2]string{{"out/a/inside", "../b"}, {"out/up", "../out2"}, {"out/absolute", "/x"}} {
		must(t, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: link[0], Linkname: link[1]}))
	}
	must(t, archive.Close())

	got, err := linksOutOf("/srv/out", tar.NewReader(&content))
	want := []stage.Link{{Path: "/srv/out/up", Target: "/srv/out2"}, {Path: "/srv/out/absolute", Target: "/x"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func testArchiveOfRemovedContainer(t *testing.T, d *dockerRuntime, _ *realpart.Engine) {
	e, err := d.connect(t.Context())
	must(t, err)

	if _, err := e.archive(t.Context(), "berth-test-removed", "/out"); err == nil {
		t.Error("got no error, as if only the path were missing")
	}
}

// Podman reads the path of an archive as a pattern, and each of these names would also match "ab".
func testArchiveOfNameWithWildcards(t *testing.T, d *dockerRuntime, _ *realpart.Engine) {
	names := []string{"a*", "a?", "a[b]", `a\b`}
	h := newHarness(t, d, realpart.Image)
	task := h.shell(`cd /bin; for name in ab 'a*' 'a?' 'a[b]' 'a\b'; do printf %s "$name" > "$name"; done`)
	must(t, task.dir.create())
	p, err := d.start(t.Context(), task)
	must(t, err)
	defer func() { must(t, p.cleanUp()) }()
	p.wait()
	e, err := d.connect(t.Context())
	must(t, err)

	for _, name := range names {
		content, err := e.archive(t.Context(), task.name, "/bin/"+name)
		if err != nil || content == nil {
			t.Errorf("%s has no archive (%v)", name, err)
			continue
		}
		var files []string
		archive := tar.NewReader(content)
		for {
			if _, err := archive.Next(); err != nil {
				break
			}
			text, _ := io.ReadAll(archive)
			files = append(files, string(text))
		}
		must(t, content.Close())
		if !slices.Equal(files, []string{name}) {
			t.Errorf("the archive of %s has the files %q", name, files)
		}
	}
}
