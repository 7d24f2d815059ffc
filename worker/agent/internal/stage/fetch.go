package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

var errChanged = errors.New("it changed as it was being read")

// Progress is how far a fetch has come, in bytes. Those that are fetched again count again.
type Progress struct{ Moved, Total atomic.Int64 }

// Fetch puts the inputs in place, and makes the folders that the outputs and volumes need.
func (a *Area) Fetch(ctx context.Context, progress *Progress) error {
	lists, err := a.listInputs(ctx, progress)
	if err != nil {
		return err
	}
	claimed := map[string]int{} // an input wins over a like-named file in another's folder, and the last over its twins
	for i, in := range a.Inputs {
		claimed[path.Clean(in.Path)] = i + 1
	}
	files, ctx := errgroup.WithContext(ctx)
	files.SetLimit(atOnce)
	for i, in := range a.Inputs {
		for _, entry := range lists[i] {
			to := path.Join(in.Path, entry.Name)
			if claimed[to] = cmp.Or(claimed[to], i+1); claimed[to] == i+1 && ctx.Err() == nil {
				files.Go(func() error { return inputFault(a.fetch(ctx, in, entry, to, progress), in, entry.Name) })
			}
		}
	}
	if err := files.Wait(); err != nil {
		return err
	}
	for _, folder := range a.folders() {
		if err := a.MakeFolder(folder); err != nil {
			return fault(err, "the folder %s could not be made", folder)
		}
	}
	return nil
}

func inputFault(err error, in container.Input, name string) error {
	if in.Content != nil {
		return fault(err, "the input %s could not be written", in.Path)
	}
	return fault(err, "the input %s could not be fetched from %s", path.Join(in.Path, name), place{in.URL, name})
}

// listInputs comes before any transfer, so that an input which is missing fails its container at once.
func (a *Area) listInputs(ctx context.Context, progress *Progress) ([][]wire.Entry, error) {
	lists := make([][]wire.Entry, len(a.Inputs))
	listing, ctx := errgroup.WithContext(ctx)
	listing.SetLimit(atOnce)
	for i, in := range a.Inputs {
		listing.Go(func() (err error) {
			if lists[i], err = a.list(ctx, in); err != nil {
				return inputFault(err, in, "")
			}
			if a.record.Inputs[i] = wire.File; lists[i][0].Folder {
				a.record.Inputs[i] = wire.Folder
			}
			for _, entry := range lists[i] {
				progress.Total.Add(entry.Size)
			}
			return checkNames(in, lists[i])
		})
	}
	return lists, listing.Wait()
}

// checkNames is for the keys of objects, which need not be paths: a/b, a//b and a/./b are three.
func checkNames(in container.Input, entries []wire.Entry) error {
	names := map[string]string{}
	for _, entry := range entries {
		name := path.Clean("./" + entry.Name)
		switch twin, taken := names[name]; {
		case !filepath.IsLocal(name):
			return inputFault(errors.New("its name leads out of its folder"), in, entry.Name)
		case entry.Folder:
		case taken:
			return inputFault(fmt.Errorf("%s would be the same file", place{in.URL, twin}), in, entry.Name)
		default:
			names[name] = entry.Name
		}
	}
	return nil
}

// list asks the dispatcher even of what is shared, so that a node which lacks the mount does not take it for missing.
func (a *Area) list(ctx context.Context, in container.Input) ([]wire.Entry, error) {
	if in.Content != nil || storage.IsWeb(in.URL) {
		return []wire.Entry{{}}, nil
	}
	return ask[[]wire.Entry](ctx, a, wire.List, place{url: in.URL}, nil, nil)
}

func (a *Area) fetch(ctx context.Context, in container.Input, entry wire.Entry, to string, progress *Progress) error {
	if entry.Folder {
		return a.MakeFolder(to)
	}
	file, err := a.Create(to)
	if err != nil {
		return err
	}
	from := place{in.URL, entry.Name}
	shared := a.openShared(from, entry.Size)
	defer shared.Close()
	switch {
	case in.Content != nil:
		_, err = io.Copy(file, strings.NewReader(*in.Content))
	case storage.IsWeb(in.URL):
		err = a.download(ctx, from, file, progress)
	case shared != nil:
		err = copyShared(ctx, shared, file, progress)
	default:
		err = a.inPieces(ctx, entry.Size, func(ctx context.Context, p piece) error {
			return a.fetchPiece(ctx, from, entry.Version, p, file, progress)
		})
	}
	return cmp.Or(err, file.Close())
}

// openShared returns nil unless this node has the file that the dispatcher listed.
func (a *Area) openShared(p place, size int64) *os.File {
	l, shared := a.shared(p)
	if !shared {
		return nil
	}
	file, info, err := a.storage.Read(l)
	if err != nil || info.Size() != size {
		_ = file.Close() // it may be nil
		return nil
	}
	return file
}

// copyShared goes in steps, each of which the kernel may do by itself.
func copyShared(ctx context.Context, from, to *os.File, progress *Progress) error {
	const step = 8 << 20
	for ctx.Err() == nil {
		n, err := io.CopyN(to, from, step)
		if progress.Moved.Add(n); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (a *Area) download(ctx context.Context, from place, to *os.File, progress *Progress) error {
	return a.persist(ctx, func(ctx context.Context, alive func()) error {
		response, err := a.storage.Web(ctx, http.MethodGet, a.Owner, from.url)
		if errors.Is(err, storage.ErrRedirect) {
			return err
		}
		if err != nil {
			return passing{err}
		}
		defer response.Body.Close()
		if err := cmp.Or(refusal(response), to.Truncate(0)); err != nil {
			return err
		}
		progress.Total.Add(max(0, response.ContentLength))
		if _, err = receive(io.NewOffsetWriter(to, 0), response.Body, progress, alive); isPassing(err) {
			progress.Total.Add(-max(0, response.ContentLength))
		}
		return err
	})
}

func (a *Area) fetchPiece(ctx context.Context, from place, version string, p piece, to *os.File, progress *Progress) error {
	return a.persist(ctx, func(ctx context.Context, alive func()) error {
		header := http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", p.offset, p.offset+p.size-1)}}
		response, err := a.read(ctx, from, header)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if now := response.Header.Get("ETag"); now != "" && version != "" && strings.Trim(now, `"`) != strings.Trim(version, `"`) {
			return errChanged
		}
		if response.StatusCode != http.StatusPartialContent && p.offset > 0 {
			return errors.New("its server does not send parts of a file")
		}
		n, err := receive(io.NewOffsetWriter(to, p.offset), io.LimitReader(response.Body, p.size), progress, alive)
		if err == nil && n < p.size {
			err = errChanged
		}
		return err
	})
}

// receive copies a body to a file. Only a failure to read may pass.
func receive(to io.Writer, body io.Reader, progress *Progress, alive func()) (int64, error) {
	return io.CopyBuffer(to, readerFunc(func(buffer []byte) (int, error) {
		n, err := body.Read(buffer)
		progress.Moved.Add(int64(n))
		if alive(); err != nil && !errors.Is(err, io.EOF) {
			err = passing{err}
		}
		return n, err
	}), make([]byte, 128<<10))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }
