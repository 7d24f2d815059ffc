package stage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
)

// A webSource is an HTTP or HTTPS URL. Nothing is known of its version until the download
// begins, so its key is the URL alone, and the version is kept with the file.
type webSource struct {
	area     *Area
	url      string
	progress *Progress

	// countedBytes is what the file has added to the total of the progress.
	countedBytes int64
}

// key includes any credentials in the URL, since they can decide what the server sends.
func (s *webSource) key() string { return s.url }

func (s *webSource) attributes(hold *cache.Hold) wire.Entry {
	return wire.Entry{Modified: hold.Download().Modified}
}

func (s *webSource) abandon() { s.count(0) }

// count makes the total of the progress include the file at the given size, in place of any earlier one.
func (s *webSource) count(size int64) {
	s.progress.TotalBytes.Add(max(0, size) - s.countedBytes)
	s.countedBytes = max(0, size)
}

func (s *webSource) download(ctx context.Context, to *cacheWriter) error {
	d := &webDownload{area: s.area, url: s.url, file: to, progress: s.progress}
	saved := to.hold.Download()
	if len(saved.ReceivedBytes) > 0 {
		d.received = saved.ReceivedBytes[0]
		d.version = versionIn(saved)
	}
	s.count(d.version.size)

	d.onFirstByte = func() error {
		isAdmitted := to.hold.Admit(max(0, d.version.size))
		if isAdmitted && d.version.isCacheable {
			return to.startCopy()
		}
		// The download goes on, and its file is moved to the area afterwards.
		to.hold.Drop()
		s.area.cache.MakeRoom(0)
		return nil
	}
	err := d.run(ctx)

	s.countedBytes = max(0, d.version.size)
	*saved = cache.Download{
		ReceivedBytes: []int64{d.received},
		ETag:          d.version.etag,
		Validator:     d.version.validator,
		Encoding:      d.version.encoding,
		Location:      d.version.location,
		Modified:      d.version.modified,
		SizeBytes:     d.version.size,
	}
	if err == nil && s.changedMeanwhile(ctx, d) {
		to.hold.Drop()
	}
	return err
}

// changedMeanwhile reports whether the server has another version by now. If the file was rewritten
// in place, the download may hold some of each. A small file is read at once, and is not worth the request.
func (s *webSource) changedMeanwhile(ctx context.Context, d *webDownload) bool {
	if d.received <= copyBufferBytes || !d.version.isCacheable {
		return false
	}
	current, ok := s.area.checkWeb(ctx, s.url)
	return ok && d.version.isReplacedBy(current)
}

func versionIn(saved *cache.Download) webVersion {
	return webVersion{
		etag:        saved.ETag,
		validator:   saved.Validator,
		encoding:    saved.Encoding,
		location:    saved.Location,
		modified:    saved.Modified,
		size:        saved.SizeBytes,
		isCacheable: true,
	}
}

// revalidate begins with a HEAD, which never makes a server send the file. Some
// refuse that or say too little, as S3 does for a presigned URL, and they get a GET.
func (s *webSource) revalidate(ctx context.Context, hold *cache.Hold) error {
	cached := versionIn(hold.Download())
	current, ok := s.area.checkWeb(ctx, s.url)

	isCurrent := ok && cached.isConfirmedBy(current)
	isStale := ok && cached.isReplacedBy(current)
	if !isCurrent && !isStale {
		ask := func(ctx context.Context, _ func()) (err error) {
			isCurrent, err = s.confirmByGet(ctx, cached)
			return err
		}
		if err := s.area.retryStream(ctx, ask, alwaysAtStart); err != nil {
			return err
		}
	}

	if !isCurrent {
		hold.Drop()
		return errCopyUnusable
	}
	s.count(cached.size)
	return nil
}

// confirmByGet reports whether the server still has the cached version. It reads no content.
func (s *webSource) confirmByGet(ctx context.Context, cached webVersion) (bool, error) {
	// If-Modified-Since would miss a file that was replaced by an older one, or that changed only its size.
	header := http.Header{}
	hasStrongETag := cached.validator == cached.etag
	if hasStrongETag {
		header.Set("If-None-Match", cached.etag)
	}

	response, err := s.area.getFromWeb(ctx, s.url, header)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()

	current := versionOf(response, response.ContentLength)
	if hasStrongETag && response.StatusCode == http.StatusNotModified {
		// If-None-Match also matches a weak ETag, so one that is sent back must be compared.
		sameETag := current.etag == "" || current.etag == cached.etag
		return sameETag && current.location == cached.location && !forbidsStoring(response), nil
	}
	return cached.isConfirmedBy(current), checkResponse(response)
}

// isConfirmedBy reports whether a later response is certainly from the same version.
func (v webVersion) isConfirmedBy(later webVersion) bool {
	return later.isCacheable && v.validator == later.validator && v.location == later.location && !v.contradicts(later)
}

// isReplacedBy reports whether a later response is certainly from another version.
func (v webVersion) isReplacedBy(later webVersion) bool {
	if v.etag != "" {
		return later.etag != "" && later.etag != v.etag
	}
	return !later.modified.IsZero() && !later.modified.Equal(v.modified)
}

func isWeakETag(etag string) bool { return strings.HasPrefix(etag, "W/") }

// mayCache reports whether a response allows its file to be kept, and would show any later change to it.
// age is how long before the response the file was last modified.
func mayCache(response *http.Response, v webVersion, age time.Duration) bool {
	if v.validator == "" || forbidsStoring(response) {
		return false
	}
	if v.validator != v.etag {
		return v.size != unknownSize // A date alone is not enough.
	}
	// nginx makes its ETag from the time in seconds and the size, so it is no better than they are.
	isMadeFromTime := strings.HasPrefix(v.etag, fmt.Sprintf(`"%x-`, v.modified.Unix()))
	return !isMadeFromTime || age >= time.Second
}

func forbidsStoring(response *http.Response) bool {
	has := func(field, wanted string) bool {
		words := strings.Split(strings.Join(response.Header.Values(field), ","), ",")
		return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(strings.TrimSpace(word), wanted) })
	}
	return has("Cache-Control", "no-store") || has("Vary", "*")
}

// getFromWeb sends one GET with the owner's access. A status such as 404 is not an error.
func (a *Area) getFromWeb(ctx context.Context, webURL string, header http.Header) (*http.Response, error) {
	if err := a.allowed.CheckWeb(a.files.Owner, webURL); err != nil {
		return nil, err // This is not transient, unlike the errors below.
	}
	response, err := a.allowed.WebWithHeader(ctx, http.MethodGet, a.files.Owner, webURL, header)
	if err != nil && !errors.Is(err, storage.ErrRedirect) {
		return nil, transientError{err}
	}
	return response, err
}
