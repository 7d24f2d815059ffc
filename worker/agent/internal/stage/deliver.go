package stage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// abortPatience is how long an upload that has failed may take to be dropped.
const abortPatience = 5 * time.Second

// A delivery is the storing of one attempt's outputs.
type delivery struct {
	*Area
	ctx   context.Context
	files *errgroup.Group
	taken map[string]bool // by URL, since engines name one file through several outputs
}

// Deliver stores all the outputs that it can, and returns the first failure. If
// the container has failed, one that is missing is no failure of its own.
func (a *Area) Deliver(ctx context.Context, failed bool) (err error) {
	d := delivery{Area: a, ctx: ctx, files: &errgroup.Group{}, taken: map[string]bool{}}
	d.files.SetLimit(atOnce)
	for i, out := range a.Outputs {
		found, itsErr := d.deliver(i, out)
		switch {
		case found || itsErr != nil:
		case !out.Optional && !failed:
			itsErr = errors.New("the container did not make it, or made a link to what is not among its files")
		case a.has(out.Path):
			d.skip(out.Path)
		default:
			a.Warn("the output %s was not made, and was skipped", out.Path)
		}
		err = cmp.Or(err, fault(itsErr, "the output %s could not be stored", out.Path))
	}
	err = cmp.Or(d.files.Wait(), err, ctx.Err())
	slices.SortFunc(a.record.Stored, func(a, b wire.StoredFile) int { return cmp.Compare(a.URL, b.URL) })
	if len(a.record.Stored) == mostRecorded {
		a.Warn("only %d of the files that were stored are listed", mostRecorded)
	}
	return err
}

func (d *delivery) deliver(i int, out container.Output) (found bool, err error) {
	if out.PathPrefix == "" {
		d.record.Outputs[i], err = d.visit(path.Clean(out.Path), place{url: out.URL}, nil)
		return d.record.Outputs[i] != "", err
	}
	matches, err := d.glob(storage.Pattern(out))
	for _, match := range matches {
		name := strings.TrimPrefix(strings.TrimPrefix(match, path.Clean(out.PathPrefix)), "/")
		kind, itsErr := d.visit(match, place{out.URL, cmp.Or(name, path.Base(match))}, nil)
		if found, err = found || kind != "", cmp.Or(err, itsErr); kind == "" && itsErr == nil {
			d.skip(match)
		}
	}
	return found, err
}

func (d *delivery) skip(name string) {
	d.Warn("%s was skipped: it is no plain file or folder, or is a link to what is not among the container's files", name)
}

// visit begins to store a file, or a folder and all within it, and returns which that is.
func (d *delivery) visit(from string, to place, above []fs.FileInfo) (wire.Kind, error) {
	info, err := d.stat(from)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil || d.ctx.Err() != nil:
		return "", err
	case info.Mode().IsRegular():
		if strings.HasSuffix(to.url, "/") && to.name == "" {
			to.name = path.Base(from)
		}
		if !d.taken[to.String()] {
			d.taken[to.String()] = true
			d.files.Go(func() error {
				return fault(d.store(from, to, info), "the output %s could not be stored at %s", from, to)
			})
		}
		return wire.File, nil
	case !info.IsDir() || slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
		return "", nil
	}
	children, err := files{d.Area}.ReadDir(from)
	if err == nil && len(children) == 0 {
		err = d.makeFolder(to)
	}
	for _, child := range children {
		inside := path.Join(from, child.Name())
		kind, itsErr := d.visit(inside, place{to.url, path.Join(to.name, child.Name())}, append(above, info))
		if err = cmp.Or(err, itsErr); kind == "" && itsErr == nil {
			d.skip(inside)
		}
	}
	return wire.Folder, err
}

func (d *delivery) makeFolder(at place) (err error) {
	if at.isObject() { // an empty object whose key ends in a slash stands for one
		_, err = d.put(d.ctx, place{url: strings.TrimSuffix(storage.JoinURL(at.url, at.name), "/") + "/"}, nil, nil, piece{})
	} else {
		_, err = ask[struct{}](d.ctx, d.Area, wire.MakeFolder, at, nil, nil)
	}
	return err
}

// storeShared reports whether this node has stored a file by itself, where the dispatcher sees it too.
func (d *delivery) storeShared(file *os.File, size int64, to place, executable bool) bool {
	l, shared := d.shared(to)
	if !shared || !d.stillAllowed(to) || d.storage.Write(l, d.dispatcher.Attempt.Container.String(), sending(d.ctx, file, piece{size: size}, func() {}), executable) != nil {
		return false
	}
	seen, err := ask[[]wire.Entry](d.ctx, d.Area, wire.List, to, nil, nil)
	info, statErr := os.Stat(l.Path)
	return err == nil && statErr == nil && seen[0].Version == storage.Version(info)
}

// stillAllowed asks the dispatcher, whose settings may have changed since the attempt began.
func (d *delivery) stillAllowed(at place) bool {
	_, err := ask[[]wire.Entry](d.ctx, d.Area, wire.List, at, nil, nil)
	_, isNew := errors.AsType[missing](err)
	return err == nil || isNew
}

func (d *delivery) store(from string, to place, info fs.FileInfo) error {
	file, err := d.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	size, executable := info.Size(), info.Mode()&0o100 != 0
	switch {
	case d.storeShared(file, size, to, executable):
	case !to.isObject():
		err = d.relay(file, size, to, executable)
	case size <= d.pieceSize:
		_, err = d.put(d.ctx, to, nil, file, piece{size: size})
	default:
		err = d.putInParts(file, size, to)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && len(d.record.Stored) < mostRecorded {
		d.record.Stored = append(d.record.Stored, wire.StoredFile{Path: from, URL: to.String(), Size: size})
	}
	return err
}

// sending reads a piece of a file for as long as it is wanted.
func sending(ctx context.Context, file *os.File, p piece, alive func()) io.Reader {
	section := io.NewSectionReader(file, p.offset, p.size)
	return readerFunc(func(buffer []byte) (int, error) {
		if alive(); ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return section.Read(buffer)
	})
}

func (d *delivery) relay(file *os.File, size int64, to place, executable bool) error {
	query := url.Values{}
	if executable {
		query.Set("executable", "")
	}
	return d.persist(d.ctx, func(ctx context.Context, alive func()) error {
		response, err := d.call(ctx, wire.Write, to, query, request{body: sending(ctx, file, piece{size: size}, alive), size: size})
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

func (d *delivery) putInParts(file *os.File, size int64, to place) error {
	upload, err := ask[string](d.ctx, d.Area, wire.Begin, to, nil, nil)
	if err != nil {
		return err
	}
	tags, query := make([]string, d.countPieces(size)), url.Values{"upload": {upload}}
	err = d.inPieces(d.ctx, size, func(ctx context.Context, p piece) (err error) {
		tags[p.index], err = d.put(ctx, to, url.Values{"upload": {upload}, "part": {strconv.Itoa(p.index + 1)}}, file, p)
		return err
	})
	if err == nil {
		body, _ := json.Marshal(tags) // strings always encode
		if _, err = ask[struct{}](d.ctx, d.Area, wire.Finish, to, query, body); err == nil || d.isWhole(to, size, len(tags), err) {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), abortPatience)
	defer cancel()
	_, _ = ask[struct{}](ctx, d.Area, wire.Abort, to, query, nil) // else the bucket's own rule drops its parts
	return err
}

// isWhole reports whether an upload that could not be finished had been already, by a call whose reply was lost.
func (d *delivery) isWhole(at place, size int64, parts int, err error) bool {
	if !strings.Contains(err.Error(), "NoSuchUpload") {
		return false
	}
	entries, err := ask[[]wire.Entry](d.ctx, d.Area, wire.List, at, nil, nil)
	return err == nil && entries[0].Size == size && strings.HasSuffix(entries[0].Version, "-"+strconv.Itoa(parts)+`"`)
}
