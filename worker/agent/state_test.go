package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-dispatch/berth/lib/wire"
)

// The names and contents of the files are written out here, so that renaming
// something in the code cannot silently change what is on disk.
func TestSavedResultKeepsItsFormat(t *testing.T) {
	const saved = `{"result":{"ending":"exited","message":"it exited with status 3","exit_code":3},` +
		`"output":{"capacity":4,"size":6,"kept":2}}`

	dir := t.TempDir()
	resultFile := filepath.Join(dir, "result.json")
	must(t, os.WriteFile(resultFile, []byte(saved), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "output"), []byte("efcd"), 0o600)) // "abcdef" has wrapped around.

	result, output := attemptDir(dir).readResult()
	defer output.close()
	if result.Ending != wire.Exited {
		t.Errorf("got result %+v", result)
	}
	if chunk := output.readChunk(0); chunk.Offset != 2 || string(chunk.Data) != "cdef" {
		t.Errorf("got %q at offset %d, want cdef at offset 2", chunk.Data, chunk.Offset)
	}

	must(t, os.Remove(resultFile))
	must(t, attemptDir(dir).writeResult(result, output))
	if written, err := os.ReadFile(resultFile); string(written) != saved {
		t.Errorf("wrote %s (%v), want %s", written, err, saved)
	}
}
