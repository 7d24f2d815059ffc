package agent

// Podman's archives say that the container's user owns every file. This file finds the true owners.

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/moby/client"

	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// TrueOwner implements [stage.Image].
func (b *imageBrowser) TrueOwner(name string, archived stage.Owner) (stage.Owner, error) {
	if !b.engine.isPodman || b.engine.ownership() == ownersUnchanged {
		return archived, nil
	}

	return b.engine.images.owners.get(b.image.id, name, func() (stage.Owner, error) {
		if owner, ok := b.mountedOwner(name); ok {
			return owner, nil
		}
		table, err := b.engine.images.ownerTables.get(b.image.id, "", b.exportOwners)
		return table.lookUp(name), err
	})
}

// mountedOwner reads an owner from the container's files on the node. That is quick, but only root can do it.
func (b *imageBrowser) mountedOwner(name string) (stage.Owner, bool) {
	if !b.triedMount && b.engine.ownership() == ownersByAgent {
		b.triedMount = true
		b.podmanRoot, _ = b.mountContainer() // The export works if this does not.
	}
	if b.podmanRoot == "" {
		return stage.Owner{}, false
	}

	parent, err := securejoin.SecureJoin(b.podmanRoot, path.Dir(name))
	if err != nil {
		return stage.Owner{}, false
	}
	var stat syscall.Stat_t
	err = syscall.Lstat(path.Join(parent, path.Base(name)), &stat)
	return stage.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}, err == nil
}

// mountContainer has Podman mount the browser's container until that is removed, and returns where.
func (b *imageBrowser) mountContainer() (string, error) {
	if err := b.ensureContainer(); err != nil {
		return "", err
	}
	response, err := b.engine.call(b.ctx, http.MethodPost, "/v4.0.0/libpod/containers/"+b.task.name+"/mount", nil, nil)
	if err != nil {
		return "", err
	}
	if response.StatusCode != http.StatusOK {
		return "", readEngineError(response)
	}
	defer response.Body.Close()

	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	root := strings.Trim(string(reply), "\"\n")

	// The folder is empty if Podman has a mount namespace of its own.
	entries, err := os.ReadDir(root)
	if len(entries) == 0 {
		return "", errors.Join(fmt.Errorf("%s has no files", root), err)
	}
	return root, nil
}

// An ownerTable has the owner of each path in an image whose owner is not that of its folder.
type ownerTable map[string]stage.Owner

func (t ownerTable) lookUp(name string) stage.Owner {
	for {
		owner, ok := t[name]
		if ok || name == "/" {
			return owner
		}
		name = path.Dir(name)
	}
}

// exportOwners reads the whole image, which takes about as long as unpacking it.
func (b *imageBrowser) exportOwners() (ownerTable, error) {
	if err := b.ensureContainer(); err != nil {
		return nil, err
	}
	content, err := b.engine.client.ContainerExport(b.ctx, b.task.name, client.ContainerExportOptions{})
	if err != nil {
		return nil, err
	}
	defer content.Close()

	// The archive has each folder before its contents.
	table := ownerTable{}
	archive := tar.NewReader(content)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return table, nil
		}
		if err != nil {
			return nil, err
		}

		name := path.Clean("/" + header.Name)
		owner := stage.Owner{UID: header.Uid, GID: header.Gid}
		if owner != table.lookUp(name) {
			table[name] = owner
		}
	}
}
