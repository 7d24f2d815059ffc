package agent

import (
	"sync"

	"github.com/berth-dispatch/berth/worker/agent/internal/stage"
)

// imageFacts remembers what browsers have found out, since finding out costs a container.
type imageFacts struct {
	files factCache[stage.ImageFile]
	small factCache[bool]
	links factCache[[]stage.Link]
	users factCache[stage.User]

	// These two are needed only for Podman.
	owners      factCache[stage.Owner]
	ownerTables factCache[ownerTable]
}

// maxCachedFacts limits the size of a [factCache]. A full cache is emptied.
const maxCachedFacts = 10_000

// A factCache holds one kind of fact about paths in images. It is safe for concurrent use, and its zero value is empty.
type factCache[Fact any] struct {
	mu    sync.Mutex
	facts map[imagePath]Fact
}

// An imagePath names its image by ID, because a tag can move to another image.
type imagePath struct {
	imageID string
	name    string
}

// get returns a fact, and calls find if it is not known yet. It does not remember errors.
func (c *factCache[Fact]) get(imageID, name string, find func() (Fact, error)) (Fact, error) {
	key := imagePath{imageID: imageID, name: name}
	c.mu.Lock()
	fact, ok := c.facts[key]
	c.mu.Unlock()
	if ok {
		return fact, nil
	}

	fact, err := find()
	if err != nil {
		return fact, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.facts == nil || len(c.facts) >= maxCachedFacts {
		c.facts = map[imagePath]Fact{}
	}
	c.facts[key] = fact
	return fact, nil
}
