package stage

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker/agent/internal/cache"
)

// settleDelay is longer than it takes a new file to get a stamp, on a file system with a fine clock.
const settleDelay = 25 * time.Millisecond

// listSettled lists an input. If it is read-only and was written a moment ago, it waits until it
// can be cached. The node's disk has been reserved for one copy, however many containers use it.
func (a *Area) listSettled(ctx context.Context, input *container.Input) ([]wire.Entry, error) {
	from := remotePath{url: input.URL}
	entries, err := a.list(ctx, from)

	lacksStamp := func(entry wire.Entry) bool { return entry.Size > 0 && entry.Stamp == "" }
	if err != nil || !a.mountsReadOnly(input) || from.isS3() || !slices.ContainsFunc(entries, lacksStamp) {
		return entries, err
	}
	time.Sleep(settleDelay)
	return a.list(ctx, from)
}

// A listedSource is an S3 object or a file that the dispatcher has just listed, with this owner's access.
// The listed version is part of its key, so a file that has changed is simply not found in the cache.
type listedSource struct {
	area     *Area
	item     inputItem
	progress *Progress
}

func (s *listedSource) key() string {
	entry := s.item.entry
	validator := entry.Stamp
	if s.item.source().isS3() && !isWeakETag(entry.Version) {
		validator = strings.Trim(entry.Version, `"`)
	}
	if validator == "" || entry.Size == 0 {
		return ""
	}
	// The time and the mode are there because the containers that mount a file all see the same ones.
	return fmt.Sprintf("%q %q %d %d %o", s.name(), validator, entry.Size, entry.Modified.UnixNano(), entry.Mode)
}

// name is the same for every way of naming one file: by itself or in its folder, and by any form of URL.
func (s *listedSource) name() string {
	from := s.item.source()
	location, err := s.area.allowed.Locate(s.area.files.Owner, from.url)
	if err == nil {
		location, err = location.Join(from.name)
	}
	if err != nil {
		return storage.JoinURL(from.url, from.name)
	}
	return location.Bucket + ":" + location.Path
}

func (s *listedSource) attributes(*cache.Hold) wire.Entry { return s.item.entry }

func (s *listedSource) abandon() {}

func (s *listedSource) download(ctx context.Context, to *cacheWriter) error {
	if !to.hold.Admit(s.item.entry.Size) {
		return errBypassCache
	}

	copied, err := s.area.tryReadShared(ctx, s.item, sameVersion, to.file, s.progress)
	if err != nil {
		to.hold.Drop() // A copy that hung may still write to the file.
	}
	if copied || err != nil {
		return err
	}

	download := to.hold.Download()
	if download.ReceivedBytes == nil {
		download.ReceivedBytes = make([]int64, len(s.area.splitIntoParts(s.item.entry.Size)))
	}
	isResumed := slices.ContainsFunc(download.ReceivedBytes, func(bytes int64) bool { return bytes > 0 })
	if isResumed {
		// So little may be missing that the download itself asks the source nothing.
		err = s.revalidate(ctx, to.hold)
	} else {
		err = to.startCopy()
	}
	if err != nil {
		return err
	}

	if err := s.area.resumeParts(ctx, s.item, to, download.ReceivedBytes, s.progress); err != nil {
		return err
	}
	to.hold.AddReader(s.area.files.Owner)
	return nil
}

// revalidate proves that the owner may read the file, where the listing has not.
//
// To list a file, the dispatcher opens it. To list one object it sends a HEAD, which takes the same
// permission as a GET, but no permission to use the object's encryption key. A listing of a folder in
// S3 proves nothing about its objects.
func (s *listedSource) revalidate(ctx context.Context, hold *cache.Hold) error {
	from := s.item.source()
	owner := s.area.files.Owner
	hasRead := hold.HasReader(owner)
	if !from.isS3() || (hasRead && from.name == "") {
		return nil
	}

	header := http.Header{"Range": {"bytes=0-0"}}
	if hasRead {
		header.Set("If-None-Match", s.item.entry.Version)
	}
	ask := func(ctx context.Context, _ func()) error { return s.requestFirstByte(ctx, header) }
	if err := s.area.retryStream(ctx, ask, alwaysAtStart); err != nil {
		return err
	}
	hold.AddReader(owner)
	return nil
}

func (s *listedSource) requestFirstByte(ctx context.Context, header http.Header) error {
	sign := fileRequest{verb: wire.SignRead, path: s.item.source()}
	response, err := s.area.callS3(ctx, http.MethodGet, sign, payload{header: header})
	switch {
	case hasStatus(err, http.StatusNotModified):
		return nil
	case hasStatus(err, http.StatusRequestedRangeNotSatisfiable):
		return errFileChanged // It has become empty.
	case err != nil:
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 2) // Reading to the end lets the connection be used again.

	_, fileSize, err := rangeOf(response)
	if err == nil && hasChanged(s.item.entry, response, fileSize) {
		return errFileChanged
	}
	return err
}
