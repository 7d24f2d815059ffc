package dispatcher

// A node downloads exactly the program whose checksum it was launched with, perhaps
// minutes later. By then the file may have been replaced, and its dispatcher restarted
// or lost. So each dispatcher keeps a copy in its state folder and, if it shares its
// database with others, there too, for as long as a booting node may ask for it.

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/store"
)

const (
	// programsFolder is the folder of copies in the state folder. Each is named by its checksum.
	programsFolder = "programs"

	// archiveInterval is how often a dispatcher marks its programs as in use, and removes those that are not.
	archiveInterval = time.Minute
	// archiveTimeout limits one such round, or one read of a program from the database.
	archiveTimeout = time.Minute

	// The database also keeps the programs that other dispatchers would give to new
	// nodes: those marked within maxProgramIdle, up to maxOtherPrograms of them.
	maxProgramIdle   = 5 * archiveInterval
	maxOtherPrograms = 4
)

// A programArchive keeps the programs that booting nodes may ask for. It outlives reloads of the settings.
type programArchive struct {
	dir   string
	store *store.Store
	log   *slog.Logger

	// verified has a key for each checksum whose copy this process has written or
	// checked. Copies are not synced to disk, so an older one may be incomplete.
	verified sync.Map

	// mu guards the fields below, and changes to the folder.
	mu sync.Mutex
	// current holds the checksums that new nodes are given.
	current []string
	// replaced holds those that were current earlier in this interval. A launch that
	// names one may be about to be committed.
	replaced []string
}

func newProgramArchive(stateDir string, db *store.Store, log *slog.Logger) *programArchive {
	return &programArchive{dir: filepath.Join(stateDir, programsFolder), store: db, log: log}
}

// use archives the programs that new nodes are about to be given. A failure is only
// logged, because this dispatcher can still serve them from the files that it has open.
func (a *programArchive) use(ctx context.Context, served programs) {
	a.mu.Lock()
	a.replaced = append(a.replaced, a.current...)
	a.current = slices.Collect(maps.Values(served.checksums()))
	var errs []error
	for _, p := range served {
		errs = append(errs, a.ensureCopy(p.sha256, p.writeTo))
	}
	a.mu.Unlock()

	a.logFailure(ctx, errors.Join(errs...))
	a.logFailure(ctx, a.update(ctx))
}

// run updates the archive at intervals, until ctx ends.
func (a *programArchive) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(archiveInterval):
		}
		a.logFailure(ctx, a.update(ctx))

		a.mu.Lock()
		a.replaced = nil
		a.mu.Unlock()
	}
}

func (a *programArchive) logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		a.log.Warn("the copies of the program that nodes download cannot be updated, "+
			"so a node that boots during an upgrade or a failover may have to be replaced", "folder", a.dir, "error", err)
	}
}

// update shares the current programs with other dispatchers, and removes those that nobody needs.
func (a *programArchive) update(ctx context.Context) error {
	if _, err := os.Stat(a.dir); errors.Is(err, os.ErrNotExist) {
		return nil // This dispatcher's nodes download nothing from it.
	}
	ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()

	booting, err := a.store.ProgramsOfBootingNodes(ctx)
	if err != nil {
		return err
	}
	a.mu.Lock()
	current := a.current
	needed := slices.Concat(booting, current, a.replaced)
	errs := []error{a.removeCopiesExcept(needed)}
	a.mu.Unlock()

	if a.store.Shared() {
		errs = append(errs, a.store.PrunePrograms(ctx, needed, maxOtherPrograms, maxProgramIdle))
		for _, checksum := range current {
			errs = append(errs, a.share(ctx, checksum))
		}
	}
	return errors.Join(errs...)
}

// removeCopiesExcept also removes any unfinished copy that a crash has left. The caller holds a.mu.
func (a *programArchive) removeCopiesExcept(needed []string) error {
	entries, err := os.ReadDir(a.dir)
	errs := []error{err}
	for _, entry := range entries {
		if !slices.Contains(needed, entry.Name()) {
			a.verified.Delete(entry.Name())
			errs = append(errs, os.Remove(filepath.Join(a.dir, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

// share stores the copy of a program in the database, for the other dispatchers.
func (a *programArchive) share(ctx context.Context, checksum string) error {
	file, err := a.open(ctx, checksum)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return a.store.ShareProgram(ctx, checksum, io.NewSectionReader(file, 0, info.Size()))
}

// open returns the copy of a program, which it first gets from the database if need be.
// It fails with [store.ErrNotFound] if the program is in neither place.
func (a *programArchive) open(ctx context.Context, checksum string) (*os.File, error) {
	decoded, err := hex.DecodeString(checksum)
	if err != nil || len(decoded) != sha256.Size {
		return nil, store.ErrNotFound // The checksum comes from a request, and is about to become part of a path.
	}
	path := filepath.Join(a.dir, checksum)
	if a.isVerified(checksum) {
		if file, err := os.Open(path); err == nil {
			return file, nil
		}
	}

	// Many nodes may be waiting for this one read, so it goes on if the first gives up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), archiveTimeout)
	defer cancel()
	if _, err := os.Stat(path); err != nil {
		// Anyone may ask for any checksum, so an unknown one must not cost a file or hold the lock.
		if err := a.findInDatabase(ctx, checksum); err != nil {
			return nil, err
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	fromDatabase := func(w io.Writer) error { return a.store.ReadProgram(ctx, checksum, w) }
	if err := a.ensureCopy(checksum, fromDatabase); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// findInDatabase fails with [store.ErrNotFound] unless the database has the program.
func (a *programArchive) findInDatabase(ctx context.Context, checksum string) error {
	stored, err := a.store.HasProgram(ctx, checksum)
	if err == nil && !stored {
		return store.ErrNotFound
	}
	return err
}

// ensureCopy calls write for the contents of a program, unless there is a good copy already. The caller holds a.mu.
func (a *programArchive) ensureCopy(checksum string, write func(io.Writer) error) error {
	if !a.hasGoodCopy(checksum) {
		if err := a.writeCopy(checksum, write); err != nil {
			return err
		}
	}
	a.verified.Store(checksum, true)
	return nil
}

func (a *programArchive) isVerified(checksum string) bool {
	_, ok := a.verified.Load(checksum)
	return ok
}

func (a *programArchive) hasGoodCopy(checksum string) bool {
	file, err := os.Open(filepath.Join(a.dir, checksum))
	if err != nil {
		return false
	}
	defer file.Close()
	if a.isVerified(checksum) {
		return true
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return err == nil && hex.EncodeToString(hash.Sum(nil)) == checksum
}

func (a *programArchive) writeCopy(checksum string, write func(io.Writer) error) error {
	if err := os.MkdirAll(a.dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(a.dir, ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // after a success, no file has this name

	hash := sha256.New()
	writeErr := write(io.MultiWriter(temp, hash))
	closeErr := temp.Close()
	if err := errors.Join(writeErr, closeErr); err != nil {
		return err
	}
	if actual := hex.EncodeToString(hash.Sum(nil)); actual != checksum {
		return fmt.Errorf("the program with the checksum %s has changed, and now has %s", checksum, actual)
	}
	return os.Rename(temp.Name(), filepath.Join(a.dir, checksum))
}

// handler serves programs by their checksums. It prefers its copies to the files that
// the settings name, because someone may overwrite those in place.
func (a *programArchive) handler(served programs) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		checksum := r.PathValue("sha256")
		file, err := a.open(r.Context(), checksum)
		switch {
		case err == nil:
			defer file.Close()
			serveProgram(w, r, file)
		case errors.Is(err, store.ErrNotFound) || served.find(checksum) != nil:
			served.ServeHTTP(w, r)
		default:
			a.log.Error("a node asked for a program that cannot be read", "sha256", checksum, "error", err)
			http.Error(w, "the program cannot be read right now; try again", http.StatusServiceUnavailable)
		}
	}
}
