package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestDockerRuntime(t *testing.T) {
	engine := realpart.StartEngine(t)
	t.Setenv("DOCKER_HOST", engine.Host)
	d := newDockerRuntime(t.Context())
	d.pulls.firstPause = 10 * time.Millisecond
	suite(t, d, realpart.Image)

	t.Run("limits are set", func(t *testing.T) {
		tr := trial{t, d, realpart.Image}
		got := tr.expect(t.Context(), tr.shell(`cd /sys/fs/cgroup
			cat memory.max cpu.max 2>/dev/null || cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us`), wire.Exited, 0)
		if strings.Join(strings.Fields(got), " ") != "33554432 50000 100000" {
			t.Errorf("the limits are %q, want 32MiB and half a CPU", got)
		}
	})
	t.Run("running out of memory is reported as such", func(t *testing.T) {
		tr := trial{t, d, realpart.Image}
		tr.expect(t.Context(), tr.task("tail", "/dev/zero"), wire.OutOfMemory, 137)
	})
	t.Run("an image is pulled once, through passing errors", func(t *testing.T) {
		r := serveImage(t, engine.Layer)
		r.failures.Store(5)
		tr := trial{t, d, r.address + "/tools:1"}
		var tasks sync.WaitGroup
		for range 3 {
			k := tr.shell("echo pulled")
			tasks.Go(func() { tr.says(k, 0, "pulled\n") })
		}
		tasks.Wait()
		tr.says(tr.shell("echo again"), 0, "again\n")
		if r.failures.Load() > 0 || r.pulls.Load() != 1 {
			t.Errorf("%d pulls, and %d failures were never met", r.pulls.Load(), r.failures.Load())
		}
	})
	t.Run("a slow download tells its bytes", func(t *testing.T) { testSlowPull(t, d, engine.Layer) })
	t.Run("an image that does not exist is the task's fault", func(t *testing.T) {
		r := serveImage(t, engine.Layer)
		tr := trial{t, d, r.address + "/tools:absent"}
		if tr.expect(t.Context(), tr.shell("true"), wire.BadImage, -1); r.pulls.Load() != 1 {
			t.Errorf("it was asked for %d times", r.pulls.Load())
		}
	})
	t.Run("a private registry gets its own credentials, and no other's", func(t *testing.T) { testLogins(t, engine, d) })
	t.Run("old images are pruned as the disk fills", func(t *testing.T) { testPruning(t, engine) })
	t.Run("a restart of the engine costs no attempt", func(t *testing.T) {
		tr, started, waiting := trial{t, d, realpart.Image}, make(chan struct{}), make(chan struct{})
		running, next := tr.shell("sleep 3; exit 6"), tr.shell("echo next")
		notice := sync.OnceFunc(func() { close(waiting) })
		next.phase = func(phase) { notice() }
		var tasks sync.WaitGroup
		tasks.Go(func() {
			result, err := run(t.Context(), d, running, time.Minute, func(time.Time) { close(started) })
			if err != nil || result.Ending != wire.Exited || *result.ExitCode != 6 {
				t.Errorf("got %+v, %v", result, err)
			}
		})
		<-started
		engine.Crash()
		tasks.Go(func() { tr.says(next, 0, "next\n") })
		<-waiting
		engine.Start(t)
		tasks.Wait()
	})
	if left := engine.Containers(t); len(left) > 0 {
		t.Errorf("the engine still has %v", left)
	}
}

func testLogins(t *testing.T, engine *realpart.Engine, d *dockerRuntime) {
	r := serveImage(t, engine.Layer)
	r.password.Store(new("pass:word"))
	tr := trial{t, d, r.address + "/tools:1"}
	d.pulls.logins.configure(map[string]wire.Login{"ghcr.io": {Username: "ann", Password: "pass:word"}})
	tr.expect(t.Context(), tr.shell("true"), wire.BadImage, -1)
	d.pulls.logins.configure(map[string]wire.Login{r.address: {Username: "ann", Password: "pass:word"}})
	tr.says(tr.shell("echo private"), 0, "private\n")
}

func testPruning(t *testing.T, engine *realpart.Engine) {
	d := newDockerRuntime(t.Context())
	d.pulls.pruner = newPruner(slog.New(slog.DiscardHandler))
	e, err := d.connect(t.Context())
	if full, fullErr := diskFullness(t.Context(), e.root); err != nil || fullErr != nil || full <= 0 || full > 1 {
		t.Fatalf("the engine's disk is %g full (%v, %v)", full, err, fullErr)
	}
	images := []string{realpart.Image} // it was not pulled
	for range 4 {
		images = append(images, serveImage(t, engine.Layer).address+"/tools:1")
	}
	present := func() []string {
		return slices.DeleteFunc(slices.Clone(images), func(image string) bool { _, err := e.ImageInspect(t.Context(), image); return err != nil })
	}
	each := 0.1 // of the disk
	d.pulls.pruner.fullness = func(context.Context, string) (float64, error) { return each * float64(len(present())), nil }
	for _, i := range []int{0, 1, 2, 3, 4, 2} {
		tr := trial{t, d, images[i]}
		tr.says(tr.shell("true"), 0, "")
	}
	defer d.pulls.pruner.use(images[1])()
	each = 0.17
	if d.pulls.pruner.tidy(t.Context(), e); !slices.Equal(present(), images[:3]) {
		t.Errorf("%v are left of %v; want the node's own, the one in use and the last used", present(), images)
	}
}

func TestNoEngineIsTheNodesFault(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/absent")
	d := newDockerRuntime(t.Context())
	d.patience = time.Millisecond
	tr := trial{t, d, realpart.Image}
	tr.expect(t.Context(), tr.shell("true"), wire.NodeFailed, -1)
}

// No test has a GPU, so this one goes as far as the request that "docker run --gpus device=1,3" makes.
func TestGPUsAreAskedForByIndex(t *testing.T) {
	k := trial{T: t}.shell("true")
	k.gpus = []int{1, 3}
	request, err := json.Marshal(new(engine).specify(k).HostConfig.DeviceRequests)
	if want := `[{"Driver":"","Count":0,"DeviceIDs":["1","3"],"Capabilities":[["gpu"]],"Options":null}]`; string(request) != want {
		t.Errorf("got %s, %v", request, err)
	}
}

// An imageServer is a registry on loopback that has the image tools:1.
type imageServer struct {
	slow     atomic.Bool
	address  string
	failures atomic.Int32           // how many more requests for a manifest get a 503
	pulls    atomic.Int32           // those that did not
	password atomic.Pointer[string] // if set, it is required
}

func serveImage(t *testing.T, files []byte) *imageServer {
	s, images := &imageServer{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); s.password.Load() != nil && given != *s.password.Load() {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}`, http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/") {
			if s.failures.Add(-1) >= 0 {
				http.Error(w, "later", http.StatusServiceUnavailable)
				return
			}
			s.pulls.Add(1)
		}
		if r.Method == http.MethodGet && s.slow.Load() {
			w = trickle{w, &s.slow}
		}
		images.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.address = server.Listener.Addr().String()

	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil })
	image := empty.Image
	if err == nil {
		image, err = mutate.ConfigFile(image, &v1.ConfigFile{OS: "linux", Architecture: goruntime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	}
	if err == nil {
		image, err = mutate.AppendLayers(image, layer)
	}
	tag, _ := name.NewTag(s.address + "/tools:1")
	if err == nil {
		err = remote.Write(tag, image)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}
