package stage

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sync/errgroup"
)

const (
	// maxParts is S3's limit on the number of parts in one object.
	maxParts = 10_000

	copyBufferBytes = 128 << 10
)

// A part is a range of bytes in a file. Each part is transferred and retried on
// its own, so a failure does not restart a large file from the beginning.
type part struct {
	index  int
	offset int64
	size   int64
}

// splitIntoParts divides a file of the given size into parts. An empty file has none.
func (a *Area) splitIntoParts(size int64) []part {
	partSize := max(a.partBytes, size/maxParts+1)

	var parts []part
	for offset := int64(0); offset < size; offset += partSize {
		parts = append(parts, part{index: len(parts), offset: offset, size: min(partSize, size-offset)})
	}
	return parts
}

// transferParts transfers the parts concurrently. The first failure cancels the rest.
func transferParts(ctx context.Context, parts []part, transfer func(context.Context, part) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxTransfers)
	for _, p := range parts {
		group.Go(func() error { return transfer(ctx, p) })
	}
	return group.Wait()
}

// newPartReader returns a reader of one part of a file, for an upload. The reader
// calls keepAlive on each read, and fails once ctx is cancelled.
func newPartReader(ctx context.Context, file *os.File, p part, keepAlive func()) io.Reader {
	section := io.NewSectionReader(file, p.offset, p.size)
	return readerFunc(func(buffer []byte) (int, error) {
		keepAlive()
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return section.Read(buffer)
	})
}

// copyBody copies the body of a download to a file. A failure to read is transient,
// since it comes from the network. A failure to write, such as a full disk, is not.
func copyBody(file io.Writer, body io.Reader, progress *Progress, keepAlive func()) (int64, error) {
	reader := readerFunc(func(buffer []byte) (int, error) {
		n, err := body.Read(buffer)
		progress.FetchedBytes.Add(int64(n))
		keepAlive()
		if err != nil && !errors.Is(err, io.EOF) {
			return n, transientError{err}
		}
		return n, err
	})
	return io.CopyBuffer(file, reader, make([]byte, copyBufferBytes))
}

// readerFunc adapts a function to [io.Reader].
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }
