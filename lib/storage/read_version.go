package storage

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// ReadVersion is like [Access.Read], but reads only one [Version] of the file: once the file has
// been changed in place, reading fails. Each use of the file waits for a slot, as [Access.Do] does.
func (a *Access) ReadVersion(ctx context.Context, l Location) (io.ReadSeekCloser, fs.FileInfo, error) {
	slot, err := fileSystems().wait(ctx, l.Path)
	if err != nil {
		return nil, nil, err
	}
	defer slot.release()

	file, info, err := a.Read(l)
	if err != nil {
		return nil, nil, err
	}
	return &versionReader{file: file, opened: info, slot: slot}, info, nil
}

// A versionReader holds no slot between calls, so that a slow receiver delays nobody else.
type versionReader struct {
	file   *os.File
	opened fs.FileInfo
	slot   slot
}

func (r *versionReader) Read(buffer []byte) (int, error) {
	r.slot.reacquire()
	defer r.slot.release()

	n, readErr := r.file.Read(buffer)
	info, err := r.file.Stat()
	if err != nil {
		return 0, err
	}
	if info.Size() != r.opened.Size() || !info.ModTime().Equal(r.opened.ModTime()) {
		return 0, fmt.Errorf("%s changed as it was being read", r.file.Name())
	}
	return n, readErr
}

func (r *versionReader) Seek(offset int64, whence int) (int64, error) {
	r.slot.reacquire()
	defer r.slot.release()
	return r.file.Seek(offset, whence)
}

func (r *versionReader) Close() error {
	r.slot.reacquire()
	defer r.slot.release()
	return r.file.Close()
}
