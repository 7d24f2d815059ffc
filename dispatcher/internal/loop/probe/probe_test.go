package probe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
)

func newProber(t *testing.T, dir, script string) *Prober {
	return &Prober{Storage: storage.New([]string{dir + "/a", dir + "/b"}, "", t.TempDir()),
		Settings: config.Dependencies{CheckTimeout: container.Duration(time.Minute), Gates: map[string][]string{"g": {"sh", "-c", script}}},
		Request: func(context.Context, container.GroupID) (container.Request, error) {
			return container.Request{Name: "$(x) 'y'", Labels: map[string]string{"run": "1"}}, nil
		}}
}

func (p *Prober) result(t *testing.T, d model.Dependencies, forFiles, forGate []int) (result model.DependenciesChecked) {
	d.Owner = "ann"
	p.Check(t.Context(), model.DependencyCheck{Group: 3, Dependencies: &d, ForFiles: forFiles, ForGate: forGate}, func(e model.Event) {
		if checked := e.(model.DependenciesChecked); !checked.Overdue {
			result = checked
		}
	})
	return result
}

func touch(t *testing.T, dir, names string) {
	for name := range strings.FieldsSeq(names) {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
			t.Fatal("cannot make", path)
		}
	}
}

func TestAnIndexNeedsAllItsFilesAndThenItsGate(t *testing.T) {
	dir := t.TempDir()
	touch(t, dir, "a/scene a/1/f.001 a/2/f.002 a/3/f.3 b/1 b/3 a/12/f.012 b/12")
	p := newProber(t, dir, `tee `+dir+`/told | grep -v 12; echo "$BERTH_GROUP $BERTH_OWNER $BERTH_NAME $BERTH_LABELS $BERTH_ADMIN_TOKEN" >> `+dir+`/told`)
	t.Setenv("BERTH_ADMIN_TOKEN", "secret")
	got := p.result(t, model.Dependencies{Files: []string{dir + "/a/scene", dir + "/a/{index}/f.{index:03}", dir + "/b/{index}"}, Gate: "g"}, []int{1, 2, 3, 12}, []int{7})
	told, _ := os.ReadFile(dir + "/told")
	if fmt.Sprint(got.Found, got.Opened, got.FilesErr, got.GateErr) != "[1 12] [1 7] <nil> <nil>" || string(told) != "1\n7\n12\ng-3 ann $(x) 'y' {\"run\":\"1\"} \n" {
		t.Errorf("got %+v, and the gate was told %q", got, told)
	}
}

func TestWhatAGateMaySay(t *testing.T) {
	for script, want := range map[string]string{
		`printf '9,1-2\r\n 0005\n5'`:    "[1 2 5] <nil>",
		`true`:                          "[] <nil>",
		`echo 1; echo ready`:            `[] it printed "ready", which is neither an index nor a range such as 3-7`,
		`echo 1; echo no >&2; exit 4`:   "[] exit status 4: no",
		`echo 0-4611686018427387903`:    "[1 2 3 5] <nil>",
		`echo 1; sleep 600 & sleep 600`: "[] it did not end within dependencies.check_timeout (100ms)",
	} {
		p := newProber(t, "", script)
		if strings.Contains(script, "sleep") {
			p.Settings.CheckTimeout = container.Duration(100 * time.Millisecond)
		}
		if got := p.result(t, model.Dependencies{Gate: "g"}, nil, []int{1, 2, 3, 5}); fmt.Sprint(got.Opened, " ", got.GateErr) != want {
			t.Errorf("%s gave %+v, want %s", script, got, want)
		}
	}
}

func TestASourceThatHangsDelaysOnlyItsOwn(t *testing.T) {
	dir := t.TempDir()
	touch(t, dir, "a/f b/f")
	p := newProber(t, dir, "")
	for range turnsPerSource { // as checks that never return would
		_, _ = p.takeTurn(t.Context(), "storage "+dir+"/a")
	}
	other := p.result(t, model.Dependencies{Files: []string{dir + "/b/f"}}, []int{0}, nil)
	p.Settings.CheckTimeout = container.Duration(10 * time.Millisecond)
	hung := p.result(t, model.Dependencies{Files: []string{dir + "/a/f"}}, []int{0}, nil)
	if len(other.Found) != 1 || len(hung.Found) != 0 || !strings.Contains(fmt.Sprint(hung.FilesErr), "no answer within") {
		t.Errorf("got %+v and %+v", other, hung)
	}
}
