package stage

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/berth-dispatch/berth/lib/storage"
)

// webCheckTimeout limits a HEAD request, whose answer a download can do without.
const webCheckTimeout = 10 * time.Second

// A webDownload fetches an HTTP or HTTPS URL. If the connection breaks, it asks only for what
// is missing, provided that it can tell that the file has not changed. Otherwise it starts again.
type webDownload struct {
	area     *Area
	url      string
	file     downloadFile
	progress *Progress

	// onFirstByte, if set, is called whenever the file is about to be written from its start.
	onFirstByte func() error

	// received is how many bytes are in the file, and version says what they are from.
	received int64
	version  webVersion

	// changes is how many times the file has been found to have changed.
	changes int
}

// A downloadFile is where a webDownload writes.
type downloadFile interface {
	io.WriterAt
	Truncate(size int64) error
}

// position grows as the download gets further. The first bytes of a new version are progress,
// however far the old one got, but only a few times: a file that never settles must fail.
func (d *webDownload) position() int64 {
	const largerThanAnyFile = 1 << 56
	return int64(min(d.changes, maxVersions))*largerThanAnyFile + d.received
}

// A webVersion holds what a response says about the file that it is from.
type webVersion struct {
	etag     string
	modified time.Time
	encoding string
	size     int64 // or unknownSize

	// validator is what to send as If-Range. It is empty if a change could go unnoticed.
	validator string

	// location is the URL after any redirects, without its credentials. Two URLs can have the same ETag.
	location string

	isCacheable bool
}

// versionOf chooses a validator as RFC 9110 does. A weak ETag may stay the same when the bytes
// change. So may the date of a file that was modified within the second in which it was sent.
func versionOf(response *http.Response, size int64) webVersion {
	v := webVersion{
		etag:     response.Header.Get("ETag"),
		modified: lastModified(response),
		encoding: response.Header.Get("Content-Encoding"),
		size:     size,
		location: storage.Redacted(response.Request.URL.String()),
	}
	sent, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		sent = time.Now()
	}

	switch {
	case v.etag != "" && !isWeakETag(v.etag):
		v.validator = v.etag
	case !v.modified.IsZero() && sent.Sub(v.modified) >= time.Second:
		v.validator = response.Header.Get("Last-Modified")
	}
	v.isCacheable = mayCache(response, v, sent.Sub(v.modified))
	return v
}

// contradicts reports whether a later response shows that it is from another version. A server
// that ignores If-Range would otherwise have its new bytes joined to the old.
func (v webVersion) contradicts(later webVersion) bool {
	if v.encoding != later.encoding {
		return true
	}
	if v.size != unknownSize && later.size != unknownSize && v.size != later.size {
		return true
	}
	if v.etag != "" && v.etag != later.etag {
		return true
	}
	// Mirrors with one strong ETag can differ in their dates, and a partial response may leave the date out.
	dateIsValidator := v.validator != v.etag
	return dateIsValidator && !later.modified.IsZero() && !v.modified.Equal(later.modified)
}

// downloadFromWeb fills a file from a URL, and returns the URL's modification time, which may be zero.
func (a *Area) downloadFromWeb(ctx context.Context, webURL string, file downloadFile, progress *Progress) (time.Time, error) {
	d := &webDownload{area: a, url: webURL, file: file, progress: progress}
	err := d.run(ctx)
	return d.version.modified, err
}

func (d *webDownload) run(ctx context.Context) error {
	err := d.area.retryStream(ctx, d.try, d.position)
	if isTransient(err) && d.received > 0 && d.version.validator == "" {
		err = fmt.Errorf("%w; the download could not be resumed, because its server sends "+
			"no strong ETag or Last-Modified to show that the file is unchanged", err)
	}
	return err
}

func (d *webDownload) try(ctx context.Context, keepAlive func()) error {
	resuming := d.received > 0 && d.version.validator != ""
	response, err := d.request(ctx, resuming)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	if err := d.accept(response, resuming); err != nil {
		return err
	}
	copied, err := copyBody(io.NewOffsetWriter(d.file, d.received), response.Body, d.progress, keepAlive)
	d.received += copied

	switch {
	case isTransient(err) && d.received == d.version.size:
		return nil // The connection broke after the last byte.
	case err != nil:
		return err
	case d.received < d.version.size || d.wasCutSilently(ctx, response):
		return transientError{io.ErrUnexpectedEOF}
	default:
		return nil
	}
}

func (d *webDownload) request(ctx context.Context, resuming bool) (*http.Response, error) {
	header := http.Header{}
	if resuming {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.received))
		header.Set("If-Range", d.version.validator)
	}
	return d.area.getFromWeb(ctx, d.url, header)
}

// accept checks a response, and sets d.received to where its body belongs in the file.
func (d *webDownload) accept(response *http.Response, resuming bool) error {
	err := checkResponse(response)
	if err != nil && resuming && !isTransient(err) {
		return d.startAgain(err) // It may be only the range that the server objects to.
	}
	if err != nil {
		return err
	}

	start, size, err := rangeOf(response)
	if err != nil {
		return d.startAgain(err)
	}
	version := versionOf(response, size)
	if start > 0 {
		continuesFile := resuming && start <= d.received && !d.version.contradicts(version)
		if !continuesFile {
			return d.startAgain(errFileChanged)
		}
		d.received = start
		d.setSize(max(d.version.size, size))
		return nil
	}

	// The body begins at the first byte, so it replaces whatever has been received.
	if d.version.validator != "" && d.version.contradicts(version) {
		d.changes++
	}
	d.setSize(size)
	d.version = version
	d.received = 0
	if d.onFirstByte != nil {
		if err := d.onFirstByte(); err != nil {
			return err
		}
	}
	return d.file.Truncate(0)
}

// startAgain makes the next try ask for the whole file.
func (d *webDownload) startAgain(cause error) error {
	d.received = 0
	return transientError{cause}
}

// setSize records the file's size, and corrects the total that the progress shows.
func (d *webDownload) setSize(size int64) {
	d.progress.TotalBytes.Add(max(0, size) - max(0, d.version.size))
	d.version.size = size
}

// wasCutSilently reports whether a body that seemed whole is shorter than its file. A response with
// neither a length nor chunks ends when its connection does, so only another request can tell.
func (d *webDownload) wasCutSilently(ctx context.Context, response *http.Response) bool {
	endsWithConnection := response.ProtoMajor == 1 && response.ContentLength < 0 && len(response.TransferEncoding) == 0
	if !endsWithConnection || d.version.size != unknownSize {
		return false
	}
	head, ok := d.area.checkWeb(ctx, d.url)
	return ok && head.size > d.received && !d.version.contradicts(head)
}

// checkWeb asks a URL's server about it, once, and reports whether the server has it.
func (a *Area) checkWeb(ctx context.Context, webURL string) (webVersion, bool) {
	ctx, cancel := context.WithTimeout(ctx, webCheckTimeout)
	defer cancel()
	response, err := a.allowed.Web(ctx, http.MethodHead, a.files.Owner, webURL)
	if err != nil {
		return webVersion{}, false
	}
	defer response.Body.Close()
	return versionOf(response, response.ContentLength), response.StatusCode == http.StatusOK
}

// isFromWeb reports whether an input's URL is to be downloaded as a web page. An HTTPS URL of S3
// can also be read as an object. If storage.allow permits both, a plain download is used provided that it works.
func (a *Area) isFromWeb(ctx context.Context, url string) bool {
	if !storage.IsWeb(url) {
		return false
	}
	if _, err := a.allowed.Locate(a.files.Owner, url); err != nil {
		return true // It is not an object that the owner may read through S3.
	}
	// To a web client, the URL of a folder or a bucket gives an empty marker or a listing.
	page, ok := a.checkWeb(ctx, url)
	return ok && page.size > 0
}
