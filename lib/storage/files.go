package storage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// readFlags opens a file for reading without waiting. Opening a named pipe would otherwise block
// until someone wrote to it.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

// Open opens a file with the flags of [os.OpenFile]. A new file gets mode 0644, and its folder
// must already exist. Open fails if the file's links lead outside storage.allow.
func (a *Access) Open(l Location, flag int) (*os.File, error) {
	file, _, err := a.open(l, flag)
	return file, err
}

// Read opens a regular file for reading, and returns its details too. It refuses a folder, a pipe
// or a device. The caller must close the file.
func (a *Access) Read(l Location) (*os.File, fs.FileInfo, error) {
	file, info, err := a.open(l, readFlags)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, errors.Join(fmt.Errorf("%s is not a plain file", l.Path), file.Close())
	}
	return file, info, nil
}

// Version returns an HTTP ETag for a file, made from its size and modification time. A reader that
// fetches a file in pieces uses it to notice that the file has changed.
func Version(info fs.FileInfo) string {
	return fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size())
}

// Reaches reports whether this machine can use l directly. For that, l must be a file, the folder
// that storage.allow names must exist here, and the file's links must stay within what is allowed.
// The file itself need not exist. A node uses it to tell whether a shared folder is mounted.
func (a *Access) Reaches(l Location) bool {
	if l.isObject() {
		return false
	}
	if _, err := os.Stat(l.trustedPrefix); err != nil {
		return false
	}
	_, _, err := a.resolve(l)
	return err == nil
}

// MakeFolder makes a folder on the file system, and any missing parents. It is not an error if the
// folder already exists.
func (a *Access) MakeFolder(l Location) error {
	base, realPath, err := a.resolve(l)
	if err != nil {
		return err
	}
	folder, err := makeAndOpenFolder(base, realPath)
	if err != nil {
		return err
	}
	return folder.Close()
}

// Write creates or replaces a file, and makes its folder if that is missing. Readers see either the
// old file or the whole new one, and the new one is on disk when Write returns.
//
// The content goes first to a temporary file, whose name depends on writer. That should identify
// the caller and stay the same when it retries, as a container's id does. A retry then replaces
// whatever a crash left behind, and an earlier call that is still running fails.
func (a *Access) Write(l Location, writer string, content io.Reader, executable bool) error {
	return a.Store(context.Background(), l, writer, content, Attributes{Executable: executable})
}

// Attributes are what a stored file keeps of its original. It cannot keep its owner, so it does
// not keep its permissions to read and write either: they could lock out those who need the file.
type Attributes struct {
	Executable bool

	// Modified is the modification time. If it is zero, the file has the time of writing.
	Modified time.Time
}

// Store is [Access.Write] with more attributes. It waits for a slot as [Access.Do] does, and
// lets others have that slot while it waits for content.
func (a *Access) Store(ctx context.Context, l Location, writer string, content io.Reader, attributes Attributes) error {
	slot, err := fileSystems().wait(ctx, l.Path)
	if err != nil {
		return err
	}
	defer slot.release()
	return a.write(l, writer, yieldingReader{slot: slot, reader: content}, attributes)
}

func (a *Access) write(l Location, writer string, content io.Reader, attributes Attributes) error {
	base, realPath, err := a.resolve(l)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(realPath); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder, and the output is a file", l.Path)
	}
	realDir := filepath.Dir(realPath)
	folder, err := makeAndOpenFolder(base, realDir)
	if err != nil {
		return err
	}
	defer folder.Close()

	tempName := tempFileName(writer, realPath)
	temp, err := recreate(folder, tempName, attributes.Executable)
	if err != nil {
		return err
	}
	defer temp.Close()
	writeErr := copyAndSync(temp, content)

	// If a retry has taken over the temporary name, the file of that name is the retry's. It must be
	// neither renamed nor removed.
	info, _ := temp.Stat() // After a failure info is nil, which matches no file.
	if !stillNames(filepath.Join(realDir, tempName), info) {
		return errors.Join(writeErr, fmt.Errorf("%s is being written again", l.Path))
	}

	if writeErr != nil {
		return errors.Join(writeErr, folder.Remove(tempName))
	}
	// Some file systems, such as mounts of S3, cannot set a time. The content matters more.
	_ = folder.Chtimes(tempName, time.Time{}, attributes.Modified)
	if err := folder.Rename(tempName, filepath.Base(realPath)); err != nil {
		return errors.Join(err, folder.Remove(tempName))
	}
	return syncFolder(folder)
}

func tempFileName(writer, realPath string) string {
	hash := sha256.Sum256([]byte(writer + realPath))
	return fmt.Sprintf(".berth-%x", hash[:8])
}

// recreate makes a new, empty file. It removes any file of that name instead of truncating it, so
// that a writer that still has the old one open cannot write to the new one.
func recreate(folder *os.Root, name string, executable bool) (*os.File, error) {
	mode := fs.FileMode(0o666)
	if executable {
		mode = 0o777
	}
	_ = folder.Remove(name) // Usually there is none. If one stays, O_EXCL reports it.
	return folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
}

func copyAndSync(file *os.File, content io.Reader) error {
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.Sync()
}

// syncFolder makes a rename in a folder survive a crash.
func syncFolder(folder *os.Root) error {
	dir, err := folder.Open(".")
	if err != nil {
		return err
	}
	_ = dir.Sync() // Some network file systems cannot sync a folder, and do not need to.
	return dir.Close()
}

// filesExist is [Access.Exists] for files. An error about one file does not stop it checking the rest.
func (a *Access) filesExist(ctx context.Context, files []Location) ([]bool, error) {
	exists := make([]bool, len(files))
	var firstErr error

	// On a slow file system every call may run out of time. Starting at a random file means that
	// repeated calls still get to all of them.
	start := rand.IntN(len(files) + 1)
	for n := range files {
		if err := ctx.Err(); err != nil {
			return exists, err
		}
		i := (start + n) % len(files)
		err := a.Do(ctx, files[i], func() (err error) {
			exists[i], err = a.fileExists(files[i])
			return err
		})
		if firstErr == nil {
			firstErr = err
		}
	}
	return exists, firstErr
}

func (a *Access) fileExists(l Location) (bool, error) {
	_, err := os.Stat(l.Path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	}
	if err != nil {
		return false, err
	}

	_, _, err = a.resolve(l)
	allowed := err == nil
	return allowed, nil
}
