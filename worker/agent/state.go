package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/host"
	"github.com/berth-dispatch/berth/lib/wire"
)

// A stateDir is the absolute path of the folder in which an agent keeps its state:
//
//	key                the agent's credential
//	peers.json         the dispatchers that the agent knows
//	shut-down          if present, no agent may start here again
//	stop-grace         how long the agent may take to stop its attempts
//	init               a copy of the program, if containers cannot use the installed one as their init
//	cache/             the inputs that attempts share; each agent begins by deleting it
//	attempts/c-12.1/   one attempt; the folder's existence records that it was accepted
//	  process          the ID of its main process, if it runs as a plain process
//	  container        the name of its container, if it runs in an engine
//	  init-pipe        the named pipe to which its container's init reports
//	  secrets-pipe     the named pipe from which that init reads the attempt's secrets
//	  aws-socket       the socket through which its container asks for AWS credentials
//	  scratch/         its staged files, and the working folder of a plain process
//	  scratch-read-only/  its read-only inputs, while a container runs
//	  output           its output, as a [spool]
//	  result.json      its result, once it has ended
//
// A newer berth must be able to read what an older agent left, so these names and formats must not change.
type stateDir string

// openStateDir creates the state folder if it does not exist.
func openStateDir(path string) (stateDir, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	state := stateDir(absolute)
	return state, os.MkdirAll(state.attemptsDir(), 0o700)
}

func (s stateDir) keyFile() string       { return filepath.Join(string(s), "key") }
func (s stateDir) peersFile() string     { return filepath.Join(string(s), "peers.json") }
func (s stateDir) shutDownFile() string  { return filepath.Join(string(s), "shut-down") }
func (s stateDir) stopGraceFile() string { return filepath.Join(string(s), "stop-grace") }
func (s stateDir) initFile() string      { return filepath.Join(string(s), "init") }
func (s stateDir) cacheDir() string      { return filepath.Join(string(s), "cache") }
func (s stateDir) attemptsDir() string   { return filepath.Join(string(s), "attempts") }

func (s stateDir) isShutDown() bool {
	_, err := os.Stat(s.shutDownFile())
	return err == nil
}

// loadOrCreateKey returns the agent's key. A new key is saved before it is ever
// sent, because the dispatcher terminates a node that presents a second key.
func (s stateDir) loadOrCreateKey() (string, error) {
	saved, err := os.ReadFile(s.keyFile())
	if !errors.Is(err, os.ErrNotExist) {
		return string(saved), err
	}

	key := rand.Text()
	return key, host.WriteFile(s.keyFile(), []byte(key))
}

func (s stateDir) attemptDir(id wire.Attempt) attemptDir {
	return attemptDir(filepath.Join(s.attemptsDir(), id.String()))
}

// listAttempts returns the folder of every attempt that has been recorded and not yet forgotten.
func (s stateDir) listAttempts() (map[wire.Attempt]attemptDir, error) {
	entries, err := os.ReadDir(s.attemptsDir())
	if err != nil {
		return nil, err
	}

	dirs := map[wire.Attempt]attemptDir{}
	for _, entry := range entries {
		if id, ok := wire.ParseAttempt(entry.Name()); ok {
			dirs[id] = s.attemptDir(id)
		}
	}
	return dirs, nil
}

// An attemptDir is the absolute path of one attempt's folder in a [stateDir].
type attemptDir string

func (d attemptDir) processFile() string   { return filepath.Join(string(d), "process") }
func (d attemptDir) containerFile() string { return filepath.Join(string(d), "container") }
func (d attemptDir) initPipe() string      { return filepath.Join(string(d), "init-pipe") }
func (d attemptDir) secretsPipe() string   { return filepath.Join(string(d), "secrets-pipe") }
func (d attemptDir) awsSocket() string     { return filepath.Join(string(d), "aws-socket") }
func (d attemptDir) scratch() string       { return filepath.Join(string(d), "scratch") }
func (d attemptDir) outputFile() string    { return filepath.Join(string(d), "output") }
func (d attemptDir) resultFile() string    { return filepath.Join(string(d), "result.json") }

func (d attemptDir) stateDir() stateDir { return stateDir(filepath.Dir(filepath.Dir(string(d)))) }

// create records the attempt, durably enough to survive a power failure. It fails
// if the attempt was recorded before. This is what keeps an attempt from starting twice.
func (d attemptDir) create() error {
	if err := os.Mkdir(string(d), 0o700); err != nil {
		return err
	}
	return host.SyncDir(filepath.Dir(string(d)))
}

// savePID records the attempt's main process, so that a later agent can kill it. A
// failure is ignored, because a later agent also finds processes by their environment.
func (d attemptDir) savePID(pid int) {
	_ = os.WriteFile(d.processFile(), []byte(strconv.Itoa(pid)), 0o600)
}

// saveContainerName records the attempt's container, so that a later agent can
// remove it. It must be called before the container is created.
func (d attemptDir) saveContainerName(name string) error {
	return host.WriteFile(d.containerFile(), []byte(name))
}

// newSpool returns an empty spool for the attempt's output, which calls onWrite after each write.
func (d attemptDir) newSpool(capacity container.Bytes, onWrite func()) *spool {
	return &spool{
		path:    d.outputFile(),
		onWrite: onWrite,
		offsets: spoolOffsets{Capacity: int64(capacity)},
	}
}

// A savedResult is the content of result.json.
type savedResult struct {
	Result wire.Result  `json:"result"`
	Output spoolOffsets `json:"output"`
}

// writeResult saves a result, so that it survives a restart of the agent. The file is
// not synced: after a power failure, the attempt can safely be treated as lost.
func (d attemptDir) writeResult(result wire.Result, output *spool) error {
	data, err := json.Marshal(savedResult{Result: result, Output: output.snapshot()})
	if err != nil {
		return err
	}
	return os.WriteFile(d.resultFile(), data, 0o600)
}

// readResult returns the result and the output that an earlier agent saved. If there
// is no valid result, the attempt was interrupted. Any output that had not been sent
// is then lost, because the spool's offsets are saved only with the result.
func (d attemptDir) readResult() (wire.Result, *spool) {
	var saved savedResult
	data, err := os.ReadFile(d.resultFile())
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		saved = savedResult{Result: wire.Result{Ending: wire.Interrupted, Message: "the agent was restarted"}}
	}
	return saved.Result, &spool{path: d.outputFile(), offsets: saved.Output}
}

func (d attemptDir) hasResult() bool {
	_, err := os.Stat(d.resultFile())
	return err == nil
}

// removeScratch deletes as much of the attempt's scratch folder as it can. Anything
// that remains is deleted with the node.
func (d attemptDir) removeScratch() {
	if err := os.RemoveAll(d.scratch()); err == nil {
		return
	}

	// A task can leave read-only folders, as Go's module cache does. Make them writable and try again.
	_ = filepath.WalkDir(d.scratch(), func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(d.scratch())
}
