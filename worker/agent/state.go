package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A stateDir is an agent's folder:
//
//	key                    its credential
//	peers.json             the dispatchers that it has been told of
//	shut-down              no agent may start here again
//	attempts/c-12.1/       the record that this attempt was taken on
//	  process, container   what runs for it
//	  scratch/             its staged files, and a plain process's working folder
//	  output               a spool
//	  result.json          it is over
type stateDir string

// An attemptDir is the folder of one attempt.
type attemptDir string

func openStateDir(path string) (stateDir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	s := stateDir(path)
	return s, os.MkdirAll(s.attemptsDir(), 0o700)
}

func (s stateDir) attemptsDir() string { return filepath.Join(string(s), "attempts") }

func (s stateDir) peersFile() string { return filepath.Join(string(s), "peers.json") }

func (s stateDir) shutDownFile() string { return filepath.Join(string(s), "shut-down") }

func (s stateDir) shutDown() bool {
	_, err := os.Stat(s.shutDownFile())
	return err == nil
}

// key returns the agent's key. It is saved before it is ever sent.
func (s stateDir) key() (string, error) {
	path := filepath.Join(string(s), "key")
	key, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		key = []byte(rand.Text())
		err = host.WriteFile(path, key)
	}
	return string(key), err
}

func (s stateDir) attempt(id wire.Attempt) attemptDir {
	return attemptDir(filepath.Join(s.attemptsDir(), id.String()))
}

func (s stateDir) attempts() (map[wire.Attempt]attemptDir, error) {
	entries, err := os.ReadDir(s.attemptsDir())
	found := map[wire.Attempt]attemptDir{}
	for _, entry := range entries {
		if id, ok := wire.ParseAttempt(entry.Name()); ok {
			found[id] = s.attempt(id)
		}
	}
	return found, err
}

func (d attemptDir) path(name string) string { return filepath.Join(string(d), name) }

func (d attemptDir) scratch() string { return d.path("scratch") }

// record makes the attempt known to any later agent, even after a power cut.
// It fails for one that was recorded before.
func (d attemptDir) record() error {
	if err := os.Mkdir(string(d), 0o700); err != nil {
		return err
	}
	return host.SyncDir(filepath.Dir(string(d)))
}

// noteProcess may fail unnoticed, since a sweep also finds processes by their environment.
func (d attemptDir) noteProcess(pid int) {
	_ = os.WriteFile(d.path("process"), []byte(strconv.Itoa(pid)), 0o600)
}

func (d attemptDir) noteContainer(name string) error {
	return host.WriteFile(d.path("container"), []byte(name))
}

func (d attemptDir) newSpool(capacity container.Bytes, notify func()) *spool {
	return &spool{path: d.path("output"), notify: notify, extent: extent{Capacity: int64(capacity)}}
}

type storedResult struct {
	Result wire.Result `json:"result"`
	Output extent      `json:"output"`
}

// writeResult is not synced: a result lost to a power cut is an attempt lost with its node.
func (d attemptDir) writeResult(result wire.Result, output *spool) error {
	data, err := json.Marshal(storedResult{result, output.snapshot()})
	if err != nil {
		return err
	}
	return os.WriteFile(d.path("result.json"), data, 0o600)
}

// readResult returns what an earlier agent left. If that one did not see the
// attempt end, it was interrupted, and only the output already sent survives.
func (d attemptDir) readResult() (wire.Result, *spool) {
	var stored storedResult
	if data, err := os.ReadFile(d.path("result.json")); err != nil || json.Unmarshal(data, &stored) != nil {
		stored = storedResult{Result: wire.Result{Ending: wire.Interrupted, Message: "the agent was restarted"}}
	}
	return stored.Result, &spool{path: d.path("output"), extent: stored.Output}
}

func (d attemptDir) hasResult() bool {
	_, err := os.Stat(d.path("result.json"))
	return err == nil
}
