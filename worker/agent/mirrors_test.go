package agent

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestNamesInAMirror(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	var m mirrors
	m.configure(map[string]string{"docker.io": "m.example/hub", "quay.io": "m.example:5000"})
	for image, want := range map[string]string{
		"ubuntu":                     "m.example/hub/library/ubuntu",
		"ubuntu:24.04" + digest:      "m.example/hub/library/ubuntu:24.04" + digest,
		"index.docker.io/ann/tool:1": "m.example/hub/ann/tool:1",
		"Quay.io/bio/bwa:1":          "m.example:5000/bio/bwa:1",
		"ghcr.io/ann/tool":           "",
		"not a name":                 "",
	} {
		if got := m.nameOf(image); got != want {
			t.Errorf("%s is %q in its mirror, want %q", image, got, want)
		}
	}
}

func testMirror(t *testing.T, d *dockerRuntime, engine *realpart.Engine) {
	mirror := startRegistry(t, engine.Layer)
	tag, err := name.NewTag(mirror.image())
	must(t, err)
	manifest, err := remote.Head(tag)
	must(t, err)
	login := wire.Login{Username: "ann", Password: "secret"}
	mirror.password.Store(&login.Password)

	// Nothing listens at the origin, so its image can come only from the mirror.
	origin := "127.0.0.1:" + realpart.FreePort(t)
	localHost, _, _ := strings.Cut(realpart.Image, "/")
	d.mirrors.configure(map[string]string{origin: mirror.address, localHost: mirror.address})
	defer d.mirrors.configure(nil)
	d.puller.logins.configure(map[string]wire.Login{mirror.address: login})

	// The mirror does not have the last of these, but the engine does.
	for _, image := range []string{origin + "/tools@" + manifest.Digest.String(), realpart.Image} {
		h := newHarness(t, d, image)
		h.expectOutput(h.shell("echo ran"), 0, "ran\n")
	}
}
