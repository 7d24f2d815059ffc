package probe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/storage"
)

// newProber returns a prober that may read the folders a and b in dir, and whose gate "g" is a shell script.
func newProber(t *testing.T, dir, gateScript string) *Prober {
	return &Prober{
		Storage: storage.New([]string{dir + "/a", dir + "/b"}, "", t.TempDir()),
		Settings: config.Dependencies{
			CheckTimeout: container.Duration(time.Minute),
			Gates:        map[string][]string{"g": {"sh", "-c", gateScript}},
		},
		Request: func(context.Context, container.GroupID) (container.Request, error) {
			// The name must reach the gate as it is, and not be expanded by a shell.
			return container.Request{Name: "$(x) 'y'", Labels: map[string]string{"run": "1"}}, nil
		},
	}
}

// runCheck returns the final result of a check for ann's group 3.
func runCheck(t *testing.T, p *Prober, d model.Dependencies, forFiles, forGate []int) model.DependenciesChecked {
	d.Owner = "ann"
	check := model.DependencyCheck{Group: 3, Dependencies: &d, ForFiles: forFiles, ForGate: forGate}
	var result model.DependenciesChecked
	p.Check(t.Context(), check, func(event model.Event) {
		if checked := event.(model.DependenciesChecked); !checked.Overdue {
			result = checked
		}
	})
	return result
}

func createFiles(t *testing.T, dir string, names ...string) {
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnIndexNeedsAllItsFilesAndThenItsGate(t *testing.T) {
	dir := t.TempDir()
	createFiles(t, dir, "a/scene")
	createFiles(t, dir, "a/1/f.001", "b/1")
	createFiles(t, dir, "a/2/f.002")      // index 2 lacks its file in b
	createFiles(t, dir, "a/3/f.3", "b/3") // index 3 lacks the padding in a name
	createFiles(t, dir, "a/12/f.012", "b/12")

	// The gate records its input and its environment, and allows all but index 12.
	record := filepath.Join(dir, "record")
	p := newProber(t, dir, `tee `+record+` | grep -v 12
		echo "$BERTH_GROUP $BERTH_OWNER $BERTH_NAME $BERTH_LABELS $BERTH_ADMIN_TOKEN" >> `+record)
	t.Setenv("BERTH_ADMIN_TOKEN", "secret")

	dependencies := model.Dependencies{
		Files: []string{dir + "/a/scene", dir + "/a/{index}/f.{index:03}", dir + "/b/{index}"},
		Gate:  "g",
	}
	got := runCheck(t, p, dependencies, []int{1, 2, 3, 12}, []int{7})

	if got.FilesErr != nil || !slices.Equal(got.Found, []int{1, 12}) {
		t.Errorf("found the files of %v, with the error %v; want 1 and 12", got.Found, got.FilesErr)
	}
	if got.GateErr != nil || !slices.Equal(got.Opened, []int{1, 7}) {
		t.Errorf("the gate opened for %v, with the error %v; want 1 and 7", got.Opened, got.GateErr)
	}
	const want = "1\n7\n12\ng-3 ann $(x) 'y' {\"run\":\"1\"} \n"
	if given, _ := os.ReadFile(record); string(given) != want {
		t.Errorf("the gate was given %q; want %q", given, want)
	}
}

func TestGateOutput(t *testing.T) {
	tests := []struct {
		script     string
		timeout    time.Duration // zero for the default
		wantOpened []int
		wantErr    string
	}{
		{script: `printf '9,1-2\r\n 0005\n5'`, wantOpened: []int{1, 2, 5}},
		{script: `true`},
		{script: `echo 0-4611686018427387903`, wantOpened: []int{1, 2, 3, 5}},
		{
			script:  `echo 1; echo ready`,
			wantErr: `it printed "ready", which is neither an index nor a range such as 3-7`,
		},
		{
			script:  `echo 1; echo no >&2; exit 4`,
			wantErr: "exit status 4: no",
		},
		{
			script:  `echo 1; sleep 600 & sleep 600`,
			timeout: 100 * time.Millisecond,
			wantErr: "it did not finish within dependencies.check_timeout (100ms)",
		},
	}
	for _, test := range tests {
		p := newProber(t, "", test.script)
		if test.timeout != 0 {
			p.Settings.CheckTimeout = container.Duration(test.timeout)
		}
		got := runCheck(t, p, model.Dependencies{Gate: "g"}, nil, []int{1, 2, 3, 5})

		gotErr := ""
		if got.GateErr != nil {
			gotErr = got.GateErr.Error()
		}
		if !slices.Equal(got.Opened, test.wantOpened) || gotErr != test.wantErr {
			t.Errorf("%s: got %v and the error %q; want %v and %q",
				test.script, got.Opened, gotErr, test.wantOpened, test.wantErr)
		}
	}
}

func TestAHungFileSystemDelaysOnlyItsOwnChecks(t *testing.T) {
	dir := t.TempDir()
	createFiles(t, dir, "a/f", "b/f")
	mount := realpart.MountHung(t, dir+"/a/hung")
	p := newProber(t, dir, "")
	check := func(p *Prober, name string) model.DependenciesChecked {
		return runCheck(t, p, model.Dependencies{Files: []string{dir + name}}, []int{0}, nil)
	}

	// These checks do not return until the mount is released.
	var stuck sync.WaitGroup
	defer stuck.Wait()
	defer mount.Release()
	for i := range 2 * maxChecksPerSource {
		stuck.Go(func() { check(p, fmt.Sprint("/a/hung/", i)) })
	}
	realpart.AwaitStuckThreads(t, os.Getpid(), 16)

	for _, name := range []string{"/a/f", "/b/f"} {
		if healthy := check(p, name); len(healthy.Found) != 1 {
			t.Errorf("the check of %s gave %+v; want its file to be found", name, healthy)
		}
	}

	impatient := newProber(t, dir, "")
	impatient.Settings.CheckTimeout = container.Duration(10 * time.Millisecond)
	hung := check(impatient, "/a/hung/f")
	if len(hung.Found) != 0 || !strings.Contains(fmt.Sprint(hung.FilesErr), "no answer within") {
		t.Errorf("the check of the hung folder gave %+v; want a timeout", hung)
	}
}
