package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/storage"
	"github.com/berth-dispatch/berth/lib/wire"
)

// nothingToStore is the kind of a path that leads to neither a regular file nor a folder.
const nothingToStore wire.Kind = ""

var errOutputMissing = errors.New("the container did not create it, or it is a link to nothing that is staged or that it created")

// isPattern reports whether an output's path has wildcards.
func isPattern(output container.Output) bool {
	return output.PathPrefix != ""
}

// StoreOutputs uploads the job's outputs. It carries on after a failure, so that the
// user gets as many outputs as possible, and then returns the first error.
//
// If commandFailed is set, a missing output is only a warning, because the
// command's failure explains it.
func (a *Area) StoreOutputs(ctx context.Context, commandFailed bool) error {
	if a.readOnly.lostErr != nil {
		return a.readOnly.lostErr
	}
	u := &uploader{area: a, started: map[string]string{}}
	u.uploads.SetLimit(maxTransfers)

	var walkErrors firstError
	for i, output := range a.files.Outputs {
		found, err := u.startOutput(ctx, i, output)
		if !found && err == nil {
			err = a.reportMissing(output, commandFailed)
		}
		walkErrors.add(wrapFileError(err, "the output %s could not be stored", output.Path))
	}
	uploadErr := u.finish()

	slices.SortFunc(a.record.Stored, func(x, y wire.StoredFile) int { return cmp.Compare(x.URL, y.URL) })
	if len(a.record.Stored) == maxRecordedFiles {
		a.Warnf("only %d of the files that were stored are listed", maxRecordedFiles)
	}

	if uploadErr != nil {
		return uploadErr
	}
	if walkErrors.err != nil {
		return walkErrors.err
	}
	// A cancelled walk skips files without an error, which must not look like success.
	return ctx.Err()
}

// reportMissing returns an error for a missing output that is required, and records a warning for any other.
func (a *Area) reportMissing(output container.Output, commandFailed bool) error {
	if !output.Optional && !commandFailed {
		return errOutputMissing
	}

	if a.exists(output.Path) {
		a.warnSkipped(output.Path)
	} else {
		a.Warnf("the output %s was not made, and was skipped", output.Path)
	}
	return nil
}

func (a *Area) warnSkipped(name string) {
	a.Warnf("%s was skipped: it is not a regular file or a folder, "+
		"or it is a link to nothing that is staged or that the container created", name)
}

// An uploader walks the outputs on one goroutine, and starts another goroutine to upload each file.
type uploader struct {
	area    *Area
	uploads errgroup.Group

	// started has the source of each destination URL whose upload has begun. Workflow
	// engines can name one file in several outputs, and it should be uploaded only once.
	started map[string]string

	// laterRounds holds the uploads that must wait for others, by [Area.uploadRound].
	laterRounds [lastRound + 1][]func() error
}

// finish runs the uploads that had to wait, and returns the first error once every upload has ended.
func (u *uploader) finish() error {
	var errs firstError
	errs.add(u.uploads.Wait())
	for _, round := range u.laterRounds {
		var uploads errgroup.Group
		uploads.SetLimit(maxTransfers)
		for _, upload := range round {
			uploads.Go(upload)
		}
		errs.add(uploads.Wait())
	}
	return errs.err
}

// startOutput starts the uploads of the output with the given index, and reports whether it found anything to store.
func (u *uploader) startOutput(ctx context.Context, index int, output container.Output) (found bool, err error) {
	if isPattern(output) {
		return u.startMatches(ctx, output)
	}

	kind, err := u.walk(ctx, path.Clean(output.Path), remotePath{url: output.URL}, nil)
	u.area.record.Outputs[index] = kind
	found = kind != nothingToStore

	for _, implied := range u.area.impliedPatterns(output) {
		matched, matchErr := u.startMatches(ctx, implied)
		found = found || matched
		err = cmp.Or(err, matchErr)
	}
	return found, err
}

// startMatches starts the uploads of everything that matches an output's pattern.
// Each match is stored under the output's URL, without the output's path prefix.
func (u *uploader) startMatches(ctx context.Context, output container.Output) (found bool, err error) {
	var errs firstError
	matches, err := u.area.glob(ctx, output)
	errs.add(err)

	for _, match := range matches {
		name := strings.TrimPrefix(match, path.Clean(output.PathPrefix))
		name = strings.TrimPrefix(name, "/")
		// A match that is the prefix itself is stored under its own name. The exception is
		// the folder in "folder/**", whose contents go directly under the URL.
		if name == "" && !strings.Contains(output.Path, "/**") {
			name = path.Base(match)
		}

		kind, err := u.walk(ctx, match, remotePath{url: output.URL, name: name}, nil)
		errs.add(err)
		if kind != nothingToStore {
			found = true
		} else if err == nil {
			u.area.warnSkipped(match)
		}
	}
	return found, errs.err
}

// walk starts the upload of a file, or of everything in a folder, and returns
// which of the two it found. parents holds the folders that the walk is already inside.
func (u *uploader) walk(ctx context.Context, from string, to remotePath, parents []fs.FileInfo) (wire.Kind, error) {
	info, err := u.area.stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nothingToStore, nil
	}
	if err != nil || ctx.Err() != nil {
		return nothingToStore, err
	}

	if info.Mode().IsRegular() {
		return wire.File, u.startFile(ctx, from, to, info)
	}

	// Following a link to one of its own parents would make the walk endless.
	isSameFolder := func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }
	if !info.IsDir() || slices.ContainsFunc(parents, isSameFolder) {
		return nothingToStore, nil
	}
	return wire.Folder, u.walkFolder(ctx, from, to, append(parents, info))
}

func (u *uploader) walkFolder(ctx context.Context, from string, to remotePath, parents []fs.FileInfo) error {
	children, err := u.area.readDir(from)

	var errs firstError
	errs.add(err)
	isEmpty := true
	for _, child := range children {
		childFrom := path.Join(from, child.Name())
		childTo := remotePath{url: to.url, name: path.Join(to.name, child.Name())}

		kind, err := u.walk(ctx, childFrom, childTo, parents)
		errs.add(err)
		if kind == nothingToStore && err == nil {
			u.area.warnSkipped(childFrom)
		} else {
			isEmpty = false
		}
	}

	// Storing a file creates its folders, so only an empty folder needs a request of its own.
	if isEmpty && errs.err == nil {
		return u.area.makeRemoteFolder(ctx, to)
	}
	return errs.err
}

// startFile starts the upload of one file. It blocks while maxTransfers uploads are running.
func (u *uploader) startFile(ctx context.Context, from string, to remotePath, info fs.FileInfo) error {
	// A URL that ends in a slash names the folder to put the file in.
	if strings.HasSuffix(to.url, "/") && to.name == "" {
		to.name = path.Base(from)
	}

	destination := to.String()
	if earlier, ok := u.started[destination]; ok {
		earlierInfo, err := u.area.stat(earlier)
		if err == nil && !os.SameFile(earlierInfo, info) {
			return fmt.Errorf("%s would be stored at %s, but %s is stored there too; give each its own url",
				from, destination, earlier)
		}
		return err
	}
	u.started[destination] = from

	upload := func() error {
		if err := u.area.storeFile(ctx, from, to, info); err != nil {
			return wrapFileError(err, "the output %s could not be stored at %s", from, destination)
		}
		u.area.recordStored(wire.StoredFile{Path: from, URL: destination, Size: info.Size()})
		return nil
	}

	round := 0
	if to.isS3() {
		round = u.area.uploadRound(from)
	}
	if round > 0 {
		u.laterRounds[round] = append(u.laterRounds[round], upload)
		return nil
	}
	u.uploads.Go(upload)
	return nil
}

// storeFile stores one file by whichever route suits its destination.
func (a *Area) storeFile(ctx context.Context, from string, to remotePath, info fs.FileInfo) error {
	const ownerExecuteBit = 0o100

	file, err := a.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()

	if to.isS3() {
		return a.uploadToS3(ctx, file, info.Size(), to, contentType(from, to))
	}

	attributes := storage.Attributes{Executable: info.Mode()&ownerExecuteBit != 0, Modified: info.ModTime()}
	stored := a.tryWriteShared(ctx, file, info.Size(), to, attributes)
	if stored {
		return nil
	}
	return a.uploadToDispatcher(ctx, file, info.Size(), to, attributes)
}

func (a *Area) makeRemoteFolder(ctx context.Context, folder remotePath) error {
	if folder.isS3() {
		return a.makeS3Folder(ctx, folder)
	}
	_, err := callWithRetry[noResult](ctx, a, fileRequest{verb: wire.MakeFolder, path: folder}, nil)
	return err
}

func (a *Area) recordStored(file wire.StoredFile) {
	a.mu.Lock()
	defer a.mu.Unlock()

	if len(a.record.Stored) < maxRecordedFiles {
		a.record.Stored = append(a.record.Stored, file)
	}
}
