package stage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/berth-dispatch/berth/lib/wire"
)

var errFileChanged = errors.New("it changed as it was being read")

// A partDownload fetches one part of a listed file, from S3 or from the dispatcher. If the
// connection breaks, it asks only for what is missing.
type partDownload struct {
	area     *Area
	from     remotePath
	listed   wire.Entry
	part     part
	file     io.WriterAt
	progress *Progress

	// received is how many bytes of the part are in the file.
	received int64
}

// downloadParts downloads a listed file. It fails with errFileChanged if the file is
// no longer the one that was listed, since its bytes would come from two versions.
func (a *Area) downloadParts(ctx context.Context, item inputItem, file io.WriterAt, progress *Progress) error {
	nothingReceived := make([]int64, len(a.splitIntoParts(item.entry.Size)))
	return a.resumeParts(ctx, item, file, nothingReceived, progress)
}

// resumeParts is downloadParts for a file that has the given number of bytes of each part. It updates those numbers.
func (a *Area) resumeParts(ctx context.Context, item inputItem, file io.WriterAt, received []int64, progress *Progress) error {
	return transferParts(ctx, a.splitIntoParts(item.entry.Size), func(ctx context.Context, p part) error {
		if received[p.index] == p.size {
			return nil
		}
		d := &partDownload{area: a, from: item.source(), listed: item.entry, part: p, file: file, progress: progress}
		d.received = received[p.index]
		err := a.retryStream(ctx, d.try, func() int64 { return d.received })
		received[p.index] = d.received
		return err
	})
}

func (d *partDownload) try(ctx context.Context, keepAlive func()) error {
	response, err := d.request(ctx)
	if hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return errFileChanged // It has become shorter.
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()

	start, fileSize, err := rangeOf(response)
	if err != nil {
		return err
	}
	if hasChanged(d.listed, response, fileSize) {
		return errFileChanged
	}
	// A server that ignores Range sends the whole file, which is of use only for the first part.
	if start < d.part.offset || start > d.part.offset+d.received {
		return errors.New("its server does not support range requests")
	}
	d.received = start - d.part.offset

	body := io.LimitReader(response.Body, d.part.size-d.received)
	copied, err := copyBody(io.NewOffsetWriter(d.file, start), body, d.progress, keepAlive)
	d.received += copied
	if isTransient(err) && d.received == d.part.size {
		return nil // The connection broke after the last byte.
	}
	if err == nil && d.received < d.part.size {
		return transientError{io.ErrUnexpectedEOF}
	}
	return err
}

// request asks S3 or the dispatcher for the rest of the part.
func (d *partDownload) request(ctx context.Context) (*http.Response, error) {
	byteRange := fmt.Sprintf("bytes=%d-%d", d.part.offset+d.received, d.part.offset+d.part.size-1)
	ranged := payload{header: http.Header{"Range": {byteRange}}}

	if d.from.isS3() {
		return d.area.callS3(ctx, http.MethodGet, fileRequest{verb: wire.SignRead, path: d.from}, ranged)
	}
	return d.area.dispatcher.call(ctx, fileRequest{verb: wire.Read, path: d.from}, ranged)
}

// hasChanged reports whether a response is from another version of the file than the listed one.
func hasChanged(listed wire.Entry, response *http.Response, fileSize int64) bool {
	if fileSize != unknownSize && fileSize != listed.Size {
		return true
	}
	etag := response.Header.Get("ETag")
	if etag != "" && listed.Version != "" {
		// Not every server puts an ETag in quotes everywhere.
		return strings.Trim(etag, `"`) != strings.Trim(listed.Version, `"`)
	}
	modified := lastModified(response)
	return !modified.IsZero() && !listed.Modified.IsZero() && modified.Unix() != listed.Modified.Unix()
}
