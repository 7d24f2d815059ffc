package agent

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/moby/sys/user"

	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

const (
	// A folder of an image is small if it is within these limits.
	maxSmallFolderEntries = 2000
	maxSmallFolderBytes   = 32 << 20

	// maxAccountsBytes limits how much of an image's /etc/passwd or /etc/group is read.
	maxAccountsBytes = 16 << 20

	// areaInBrowser is where an imageBrowser's container has the task's staged files.
	areaInBrowser = "/.berth-area"
)

// An imageSummary holds the parts of an image's configuration that affect staging.
type imageSummary struct {
	id      string
	user    string
	env     []string
	volumes []string
}

// An imageBrowser reads the files of a task's image. It implements [stage.Image].
//
// The API can only read files from a container, so the browser creates one when it
// first needs to, and never starts it. That container has the task's name, so that a
// later agent will remove it if this one crashes.
type imageBrowser struct {
	// ctx limits every call. A browser lasts for only one step of a task.
	ctx    context.Context
	engine *engine
	task   *task
	image  imageSummary

	// triedCreate is set once the container may exist, even if creating it returned createErr.
	triedCreate bool
	createErr   error

	// podmanRoot is where Podman has mounted the container's files on the node. It
	// is empty until that is needed, and if the agent cannot read them there.
	podmanRoot string
	triedMount bool
}

func (b *imageBrowser) ensureContainer() error {
	if b.triedCreate {
		return b.createErr
	}
	b.triedCreate = true

	// A tmpfs stops the engine from making a volume, and is mounted only in a container that
	// runs. So the browser sees what the image has there, and the engine copies nothing.
	hostConfig := &docker.HostConfig{NetworkMode: "none", Tmpfs: map[string]string{}}
	for _, volume := range b.image.volumes {
		hostConfig.Tmpfs[path.Clean("/"+volume)] = ""
	}
	if b.engine.ownership() == ownersByEngine {
		addMount(hostConfig, stage.Mount{Source: b.task.area.HostPath("/"), Target: areaInBrowser})
	}

	ctx, cancel := uninterruptible(b.ctx)
	defer cancel()

	// With the image's own settings, the engine would create its working folder, and would look up its user.
	config := &docker.Config{Image: b.image.id, Cmd: []string{"true"}, WorkingDir: "/", User: "0:0"}
	options := client.ContainerCreateOptions{Name: b.task.name, Config: config, HostConfig: hostConfig}
	_, b.createErr = b.engine.client.ContainerCreate(ctx, options)
	return b.createErr
}

// close removes the browser's container, which frees the name for the task's real one.
func (b *imageBrowser) close() error {
	if !b.triedCreate {
		return nil
	}
	ctx, cancel := uninterruptible(b.ctx)
	defer cancel()
	return b.engine.remove(ctx, b.task.name)
}

func (b *imageBrowser) Archive(name string) (io.ReadCloser, error) {
	if err := b.ensureContainer(); err != nil {
		return nil, err
	}
	return b.engine.archive(b.ctx, b.task.name, name)
}

func (b *imageBrowser) Describe(name string) (stage.ImageFile, error) {
	return b.engine.images.files.get(b.image.id, name, func() (stage.ImageFile, error) { return b.readDescription(name) })
}

// readDescription reads at most two entries of a path's archive, because the whole could be huge.
func (b *imageBrowser) readDescription(name string) (stage.ImageFile, error) {
	if err := b.ensureContainer(); err != nil {
		return stage.ImageFile{}, err
	}
	content, stat, err := b.engine.archiveWithStat(b.ctx, b.task.name, name)
	if content != nil {
		defer content.Close()
	}
	if stat != nil && stat.Mode.Type() == fs.ModeSymlink {
		return stage.ImageFile{Exists: true, Mode: stat.Mode, LinkTarget: path.Clean("/" + stat.LinkTarget)}, nil
	}
	if content == nil || stat == nil {
		return stage.ImageFile{}, err
	}

	file := stage.ImageFile{Exists: true, Mode: stat.Mode}
	if !file.Mode.IsDir() {
		return file, nil
	}

	// The first entry is the folder itself, and any others are its contents.
	entries := tar.NewReader(content)
	first, err := entries.Next()
	if err != nil {
		return file, err
	}
	file.ArchivedOwner = stage.Owner{UID: first.Uid, GID: first.Gid}

	_, err = entries.Next()
	if errors.Is(err, io.EOF) {
		return file, nil
	}
	file.HasEntries = true
	return file, err
}

func (b *imageBrowser) IsSmall(folder string) (bool, error) {
	return b.engine.images.small.get(b.image.id, folder, func() (bool, error) {
		content, err := b.Archive(folder)
		if err != nil || content == nil {
			return false, err
		}
		defer content.Close()
		return isSmallArchive(tar.NewReader(content))
	})
}

func isSmallArchive(archive *tar.Reader) (bool, error) {
	var totalBytes int64
	for range maxSmallFolderEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return true, nil
		}
		if err != nil {
			return false, err
		}

		totalBytes += header.Size
		if totalBytes > maxSmallFolderBytes {
			return false, nil
		}
	}
	return false, nil
}

func (b *imageBrowser) LinksOutOf(folder string) ([]stage.Link, error) {
	return b.engine.images.links.get(b.image.id, folder, func() ([]stage.Link, error) {
		content, err := b.Archive(folder)
		if err != nil || content == nil {
			return nil, err
		}
		defer content.Close()
		return linksOutOf(folder, tar.NewReader(content))
	})
}

func linksOutOf(folder string, archive *tar.Reader) ([]stage.Link, error) {
	var links []stage.Link
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return links, nil
		}
		if err != nil {
			return nil, err
		}
		if header.Typeflag != tar.TypeSymlink {
			continue
		}

		// The names in the archive begin with the folder's own.
		link := stage.Link{Path: path.Join(path.Dir(folder), header.Name), Target: path.Clean(header.Linkname)}
		isRelative := !path.IsAbs(link.Target)
		if isRelative {
			link.Target = path.Join(path.Dir(link.Path), link.Target)
		}
		if !isRelative || !strings.HasPrefix(link.Target, folder+"/") {
			links = append(links, link)
		}
	}
}

// resolveUser returns who the task's container runs as.
func (b *imageBrowser) resolveUser() (stage.User, error) {
	name := cmp.Or(b.task.User, b.image.user)
	if name == "" {
		return stage.User{}, nil
	}

	return b.engine.images.users.get(b.image.id, name, func() (stage.User, error) {
		passwd, passwdErr := b.readAccounts("/etc/passwd")
		group, groupErr := b.readAccounts("/etc/group")
		if err := errors.Join(passwdErr, groupErr); err != nil {
			return stage.User{}, err
		}

		// If the user is unknown, the engine says so when the container starts.
		var resolved stage.User
		if found, err := user.GetExecUser(name, nil, passwd, group); err == nil {
			resolved = stage.User{Owner: stage.Owner{UID: found.Uid, GID: found.Gid}, Groups: found.Sgids}
		}
		return resolved, nil
	})
}

// readAccounts returns the text of /etc/passwd or /etc/group, which is empty if the image lacks the file.
func (b *imageBrowser) readAccounts(name string) (io.Reader, error) {
	file, err := b.Describe(name)
	if err != nil || !file.Exists {
		return &bytes.Buffer{}, err
	}
	content, err := b.Archive(cmp.Or(file.LinkTarget, name))
	if err != nil || content == nil {
		return &bytes.Buffer{}, err
	}
	defer content.Close()

	archive := tar.NewReader(content)
	if _, err := archive.Next(); err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(archive, maxAccountsBytes))
	return bytes.NewReader(text), err
}
