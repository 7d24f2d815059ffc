package eventlog

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/storage"
)

// A crash can cut a write short at any byte. The next dispatcher writes the same
// events again, and the file must end up with each of them once.
func TestAnInterruptedWriteIsFinishedAndNotRepeated(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "log")
	events := []api.Event{
		{Cursor: "1-1", ID: 1, Group: 1},
		{Cursor: "1-2", ID: 2, Group: 1},
		{Cursor: "2-1", ID: 1, Group: 1},
	}

	// appendTo returns what a file holds after a new sink has appended the events to it.
	appendTo := func(contents string) string {
		if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
		s := sink{log: model.EventLog{Path: path}, storage: storage.New([]string{dir}, "", t.TempDir())}
		if err := s.append(t.Context(), events); err != nil {
			t.Fatal(err)
		}
		result, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(result)
	}
	lines := appendTo("")

	// Each try syncs a file, so skip some positions, by an uneven stride.
	for cut := 0; cut <= len(lines); cut += 1 + cut%7 {
		for _, earlier := range []string{"", "an earlier line\n"} {
			if got := appendTo(earlier + lines[:cut]); got != earlier+lines {
				t.Fatalf("after a write that was cut at byte %d, the file holds:\n%s", cut, got)
			}
		}
	}
	if got := appendTo(lines); got != lines {
		t.Errorf("after a complete write, the file holds:\n%s", got)
	}
	if got := appendTo("unfinished"); got != "unfinished\n"+lines {
		t.Errorf("after another program's unfinished line, the file holds:\n%s", got)
	}
}
