package stage

import (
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

var errFileChanged = errors.New("it changed as it was being read")

// Progress counts the bytes of [Area.FetchInputs]. Another goroutine may read it while the fetch runs.
type Progress struct {
	// FetchedBytes counts retried bytes again, so it can exceed TotalBytes.
	FetchedBytes atomic.Int64

	// TotalBytes is the size of all the inputs whose size is known so far.
	TotalBytes atomic.Int64
}

// FetchInputs puts the job's inputs in the area, and creates the folders that its
// volumes and outputs need. It stops at the first failure.
func (a *Area) FetchInputs(ctx context.Context, progress *Progress) error {
	// List everything first, so that a missing input fails before any long download.
	listings, err := a.listInputs(ctx, progress)
	if err != nil {
		return err
	}
	if err := a.fetchListed(ctx, listings, progress); err != nil {
		return err
	}
	return a.makeRequiredFolders()
}

// listInputs returns the entries of each input, in the order of the inputs.
func (a *Area) listInputs(ctx context.Context, progress *Progress) ([][]wire.Entry, error) {
	listings := make([][]wire.Entry, len(a.files.Inputs))

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxTransfers)
	for i, input := range a.files.Inputs {
		group.Go(func() error {
			entries, err := a.listInput(ctx, input)
			if err != nil {
				return wrapInputError(err, input, "")
			}
			listings[i] = entries

			a.record.Inputs[i] = wire.File
			if entries[0].Folder {
				a.record.Inputs[i] = wire.Folder
			}
			for _, entry := range entries {
				progress.TotalBytes.Add(entry.Size)
			}
			return checkEntryNames(input, entries)
		})
	}

	err := group.Wait()
	return listings, err
}

// listInput asks the dispatcher even about a shared file system. Otherwise a node
// that lacks the mount would report the input as missing.
func (a *Area) listInput(ctx context.Context, input container.Input) ([]wire.Entry, error) {
	if input.Content != nil || storage.IsWeb(input.URL) {
		return []wire.Entry{{}}, nil // This is always a single file, and there is nothing to list.
	}
	return a.list(ctx, remotePath{url: input.URL})
}

// checkEntryNames rejects S3 keys that cannot be used as paths. For example, "../a"
// would leave the input's folder, and the keys "a/b" and "a//b" would become one file.
func checkEntryNames(input container.Input, entries []wire.Entry) error {
	nameByPath := map[string]string{}
	for _, entry := range entries {
		cleaned := path.Clean("./" + entry.Name)
		if !filepath.IsLocal(cleaned) {
			return wrapInputError(errors.New("its name leads out of its folder"), input, entry.Name)
		}
		if entry.Folder {
			continue
		}

		if other, ok := nameByPath[cleaned]; ok {
			err := fmt.Errorf("%s would be the same file", remotePath{url: input.URL, name: other})
			return wrapInputError(err, input, entry.Name)
		}
		nameByPath[cleaned] = entry.Name
	}
	return nil
}

// fetchListed fetches the entries of all the inputs concurrently.
func (a *Area) fetchListed(ctx context.Context, listings [][]wire.Entry, progress *Progress) error {
	// Inputs can overlap, so each path is assigned to the one input that may write it.
	// An input that names the path itself wins, and the last one if several do.
	// Otherwise the path goes to the first input whose folder contains it.
	inputByPath := map[string]int{}
	for i, input := range a.files.Inputs {
		inputByPath[path.Clean(input.Path)] = i
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxTransfers)
	for i, input := range a.files.Inputs {
		for _, entry := range listings[i] {
			to := path.Join(input.Path, entry.Name)
			if _, assigned := inputByPath[to]; !assigned {
				inputByPath[to] = i
			}
			if inputByPath[to] != i || ctx.Err() != nil {
				continue
			}

			group.Go(func() error {
				err := a.fetchEntry(ctx, input, entry, to, progress)
				return wrapInputError(err, input, entry.Name)
			})
		}
	}
	return group.Wait()
}

// fetchEntry creates one file or folder of an input, at the container path to.
func (a *Area) fetchEntry(
	ctx context.Context, input container.Input, entry wire.Entry, to string, progress *Progress,
) error {
	if entry.Folder {
		return a.MakeFolder(to)
	}

	file, err := a.Create(to)
	if err != nil {
		return err
	}
	if err := a.fetchContent(ctx, input, entry, file, progress); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

// fetchContent fills a file by whichever route suits its input.
func (a *Area) fetchContent(
	ctx context.Context, input container.Input, entry wire.Entry, file *os.File, progress *Progress,
) error {
	if input.Content != nil {
		_, err := file.WriteString(*input.Content)
		return err
	}
	if storage.IsWeb(input.URL) {
		return a.downloadFromWeb(ctx, input.URL, file, progress)
	}

	from := remotePath{url: input.URL, name: entry.Name}
	if source := a.openShared(from, entry.Size); source != nil {
		defer source.Close()
		return copyShared(ctx, source, file, progress)
	}

	return transferParts(ctx, a.splitIntoParts(entry.Size), func(ctx context.Context, p part) error {
		return a.downloadPart(ctx, from, entry.Version, p, file, progress)
	})
}

// downloadFromWeb downloads an HTTP or HTTPS URL. Each retry starts from the beginning.
func (a *Area) downloadFromWeb(ctx context.Context, webURL string, file *os.File, progress *Progress) error {
	return a.retry(ctx, func(ctx context.Context, keepAlive func()) error {
		response, err := a.allowed.Web(ctx, http.MethodGet, a.files.Owner, webURL)
		if errors.Is(err, storage.ErrRedirect) {
			return err
		}
		if err != nil {
			return transientError{err}
		}
		defer response.Body.Close()

		if err := checkResponse(response); err != nil {
			return err
		}
		if err := file.Truncate(0); err != nil {
			return err
		}

		size := max(0, response.ContentLength) // ContentLength is -1 if it is unknown.
		progress.TotalBytes.Add(size)
		_, err = copyBody(io.NewOffsetWriter(file, 0), response.Body, progress, keepAlive)
		if isTransient(err) {
			progress.TotalBytes.Add(-size) // The next try adds it again.
		}
		return err
	})
}

// downloadPart downloads one part of a file. It fails if the file's ETag is no longer
// listedETag, since the parts would then come from different versions of the file.
func (a *Area) downloadPart(
	ctx context.Context, from remotePath, listedETag string, p part, file *os.File, progress *Progress,
) error {
	return a.retry(ctx, func(ctx context.Context, keepAlive func()) error {
		response, err := a.requestPart(ctx, from, p)
		if err != nil {
			return err
		}
		defer response.Body.Close()

		if etagsDiffer(listedETag, response.Header.Get("ETag")) {
			return errFileChanged
		}
		// A server that ignores Range sends the whole file, which is right only for the first part.
		if response.StatusCode != http.StatusPartialContent && p.offset > 0 {
			return errors.New("its server does not support range requests")
		}

		body := io.LimitReader(response.Body, p.size)
		copied, err := copyBody(io.NewOffsetWriter(file, p.offset), body, progress, keepAlive)
		if err == nil && copied < p.size {
			return errFileChanged
		}
		return err
	})
}

// requestPart sends a range request to S3 or to the dispatcher.
func (a *Area) requestPart(ctx context.Context, from remotePath, p part) (*http.Response, error) {
	byteRange := fmt.Sprintf("bytes=%d-%d", p.offset, p.offset+p.size-1)
	ranged := payload{header: http.Header{"Range": {byteRange}}}

	if from.isS3() {
		return a.callS3(ctx, http.MethodGet, fileRequest{verb: wire.SignRead, path: from}, ranged)
	}
	return a.dispatcher.call(ctx, fileRequest{verb: wire.Read, path: from}, ranged)
}

// etagsDiffer reports whether two ETags are both known and are different. It
// ignores their quotes, which not every server includes.
func etagsDiffer(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	return strings.Trim(a, `"`) != strings.Trim(b, `"`)
}

// wrapInputError says which file of an input failed. It returns nil if err is nil.
func wrapInputError(err error, input container.Input, entryName string) error {
	if input.Content != nil {
		return wrapFileError(err, "the input %s could not be written", input.Path)
	}
	from := remotePath{url: input.URL, name: entryName}
	return wrapFileError(err, "the input %s could not be fetched from %s", path.Join(input.Path, entryName), from)
}
