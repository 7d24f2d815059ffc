package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// maxVersions is how many times a file is fetched, if it keeps changing meanwhile.
const maxVersions = 3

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
	listings, err := a.listInputs(ctx)
	if err != nil {
		return err
	}
	items := withoutReplaced(listings)
	for _, item := range items {
		progress.TotalBytes.Add(item.entry.Size)
	}

	if err := a.fetchItems(ctx, items, progress); err != nil {
		return err
	}
	if err := a.makeRequiredFolders(); err != nil {
		return err
	}
	return a.finishFolders(items)
}

// listInputs returns the items of each input, in the order of the inputs.
func (a *Area) listInputs(ctx context.Context) ([][]inputItem, error) {
	listings := make([][]inputItem, len(a.files.Inputs))

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxTransfers)
	for i := range a.files.Inputs {
		group.Go(func() error {
			items, err := a.listInput(ctx, &a.files.Inputs[i])
			if err != nil {
				return err
			}
			listings[i] = items

			a.record.Inputs[i] = wire.File
			if items[0].entry.Folder {
				a.record.Inputs[i] = wire.Folder
			}
			return nil
		})
	}

	err := group.Wait()
	return listings, err
}

// listInput asks the dispatcher even about a shared file system. Otherwise a node
// that lacks the mount would report the input as missing.
func (a *Area) listInput(ctx context.Context, input *container.Input) ([]inputItem, error) {
	if input.Content != nil || a.isFromWeb(ctx, input.URL) {
		// This is always a single file, and there is nothing to list.
		return []inputItem{{input: input, path: path.Clean(input.Path), fromWeb: input.Content == nil}}, nil
	}

	entries, err := a.listSettled(ctx, input)
	if err != nil {
		return nil, wrapInputError(err, *input, "")
	}
	items := make([]inputItem, len(entries))
	for i, entry := range entries {
		items[i] = inputItem{input: input, entry: entry, path: path.Join(input.Path, entry.Name)}
	}
	return items, checkEntryNames(*input, entries)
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

// fetchItems fetches files and creates folders, concurrently.
func (a *Area) fetchItems(ctx context.Context, items []inputItem, progress *Progress) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxTransfers)
	for _, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			return wrapInputError(a.fetchItem(groupCtx, item, progress), *item.input, item.entry.Name)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// fetchItem creates one file or folder. If a file changes while it is fetched, it starts again with the new version.
func (a *Area) fetchItem(ctx context.Context, item inputItem, progress *Progress) error {
	if item.entry.Folder {
		return a.MakeFolder(item.path)
	}

	for version := 1; ; version++ {
		err := a.fetchFile(ctx, item, progress)
		if !errors.Is(err, errFileChanged) || item.fromWeb || version == maxVersions {
			return err
		}

		entries, err := a.list(ctx, item.source())
		if err != nil {
			return err
		}
		current := entries[0]
		if current.Folder {
			return errFileChanged
		}
		progress.TotalBytes.Add(current.Size - item.entry.Size)
		current.Name = item.entry.Name
		item.entry = current
	}
}

func (a *Area) fetchFile(ctx context.Context, item inputItem, progress *Progress) error {
	if a.cache != nil {
		err := a.fetchThroughCache(ctx, item, progress)
		if !errors.Is(err, errBypassCache) {
			return err
		}
	}

	file, err := a.Create(item.path)
	if err != nil {
		return err
	}
	source, err := a.fetchContent(ctx, item, file, progress)
	if err != nil {
		_ = file.Close()
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return a.copyAttributes(item.path, source)
}

// fetchContent fills a file by whichever route suits its input, and describes the file's source.
func (a *Area) fetchContent(ctx context.Context, item inputItem, file *os.File, progress *Progress) (wire.Entry, error) {
	if item.input.Content != nil {
		_, err := file.WriteString(*item.input.Content)
		return wire.Entry{}, err
	}
	if item.fromWeb {
		modified, err := a.downloadFromWeb(ctx, item.input.URL, file, progress)
		return wire.Entry{Modified: modified}, err
	}

	copied, err := a.tryReadShared(ctx, item, sameSize, file, progress)
	if copied || err != nil {
		return item.entry, err
	}
	return item.entry, a.downloadParts(ctx, item, file, progress)
}

// finishFolders gives the input folders their attributes. That comes last, because
// creating anything in a folder changes its time.
func (a *Area) finishFolders(items []inputItem) error {
	folders := slices.DeleteFunc(items, func(item inputItem) bool { return !item.entry.Folder })
	for _, folder := range folders {
		if a.mountsReadOnly(folder.input) && folder.entry.Mode != 0 {
			const listByAll = 0o555
			folder.entry.Mode |= listByAll // It will not be given to the container's user.
		}
		if err := a.copyAttributes(folder.path, folder.entry); err != nil {
			return wrapInputError(err, *folder.input, folder.entry.Name)
		}
		if folder.entry.Mode != 0 {
			a.closedFolders = append(a.closedFolders, folder.path)
		}
	}
	return nil
}

// copyAttributes gives a staged file or folder the time and the mode of its source, if that has them.
// The owner may always read and write it, since a container may change its copy of an input.
func (a *Area) copyAttributes(name string, source wire.Entry) error {
	if source.Mode == 0 && source.Modified.IsZero() {
		return nil
	}
	resolved, err := a.resolve(name)
	if err != nil {
		return err
	}

	if source.Mode != 0 {
		ownerBits := fs.FileMode(0o600)
		if source.Folder {
			ownerBits = 0o700
		}
		if err := a.root.Chmod(resolved, fs.FileMode(source.Mode).Perm()|ownerBits); err != nil {
			return err
		}
	}
	return a.root.Chtimes(resolved, time.Time{}, source.Modified) // A zero time changes nothing.
}

// wrapInputError says which file of an input failed. It returns nil if err is nil.
func wrapInputError(err error, input container.Input, entryName string) error {
	if input.Content != nil {
		return wrapFileError(err, "the input %s could not be written", input.Path)
	}
	from := remotePath{url: input.URL, name: entryName}
	return wrapFileError(err, "the input %s could not be fetched from %s", path.Join(input.Path, entryName), from)
}
