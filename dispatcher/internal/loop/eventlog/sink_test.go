package eventlog

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
)

func TestAWriteThatWasCutShortAnywhereIsFinishedAndNotRepeated(t *testing.T) {
	dir := t.TempDir()
	path, events := filepath.Join(dir, "log"), []api.Event{{Cursor: "1-1", ID: 1, Group: 1}, {Cursor: "1-2", ID: 2, Group: 1}, {Cursor: "2-1", ID: 1, Group: 1}}
	appended := func(before string) string {
		s := sink{EventLog: model.EventLog{Path: path}, storage: storage.New([]string{dir}, "", t.TempDir())}
		if err := os.WriteFile(path, []byte(before), 0o600); err != nil || s.append(events) != nil {
			t.Fatal("it cannot be written")
		}
		text, _ := os.ReadFile(path)
		return string(text)
	}
	lines := appended("")
	for cut := 0; cut <= len(lines); cut += 1 + cut%7 {
		for _, earlier := range []string{"", "an earlier line\n"} {
			if got := appended(earlier + lines[:cut]); got != earlier+lines {
				t.Fatalf("after %d bytes it holds:\n%s", cut, got)
			}
		}
	}
	if got := appended(lines); got != lines {
		t.Errorf("after all of it, it holds:\n%s", got)
	}
	if got := appended("another's"); got != "another's\n"+lines {
		t.Errorf("after another's unfinished line it holds:\n%s", got)
	}
}
