package cache

// A Session is one attempt's use of the cache, and its reservation of disk. It is safe for concurrent use.
type Session struct {
	cache *Cache

	diskBytes  int64
	hasClaimed bool

	// mounts lists the holds for read-only inputs.
	mounts []*Hold
}

// Begin opens a session for an attempt that has reserved the given amount of disk. From
// now on the cache does not grow into that space. The caller must call [Session.End].
func (c *Cache) Begin(diskBytes int64) *Session {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.promisedBytes += diskBytes
	return &Session{cache: c, diskBytes: diskBytes}
}

// Claim evicts whatever is in the way of the session's reservation. Call it once, before the
// first command starts. It is not part of Begin, which could evict the attempt's own inputs.
func (s *Session) Claim() {
	if s.diskBytes == 0 {
		return
	}
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()

	s.hasClaimed = true
	c.claimedBytes += s.diskBytes
	c.evictFor(demand{reservedBytes: c.claimedBytes})

	// Images and other programs take space that no reservation shows, so the real free space must be enough too.
	for c.unused.Len() > 0 && c.measure(c.dir).freeBytes < s.diskBytes {
		c.evictOldest()
	}
}

// MakeRoom evicts whatever is in the way of a file of the given size, which is about to be written outside the cache.
func (s *Session) MakeRoom(sizeBytes int64) {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evictFor(demand{reservedBytes: c.promisedBytes, writingBytes: sizeBytes})
}

// FreeUnused is [Cache.FreeUnused].
func (s *Session) FreeUnused() bool { return s.cache.FreeUnused() }

// PrivateBytes returns the space of the read-only inputs that could not be cached. Each
// attempt has its own copy of such an input, so it is part of that attempt's use of the disk.
func (s *Session) PrivateBytes() int64 {
	s.cache.mu.Lock()
	var paths []string
	for _, h := range s.mounts {
		if !h.isReleased && h.entry.isDropped && !h.entry.wasShared {
			paths = append(paths, h.entry.path)
		}
	}
	s.cache.mu.Unlock()

	var bytes int64
	for _, path := range paths {
		bytes += writtenBytes(path)
	}
	return bytes
}

// End gives up the reservation, and releases the holds for read-only inputs.
func (s *Session) End() {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()

	c.promisedBytes -= s.diskBytes
	if s.hasClaimed {
		c.claimedBytes -= s.diskBytes
	}

	var mountedBytes int64
	for _, h := range s.mounts {
		if !h.isReleased {
			mountedBytes += h.entry.sizeBytes
		}
		h.release()
	}
	if mountedBytes > 0 {
		c.lastMountedBytes = mountedBytes
	}
}

// A Use says what an attempt does with a file.
type Use int

const (
	// Copy is for an input of which the attempt gets a copy. The holder must call [Hold.Release].
	Copy Use = iota

	// Mount is for a read-only input. Its hold lasts until the session ends, unless it is released earlier.
	Mount
)

// Hold returns a hold on the file with the given key, which need not be in the cache yet.
// The empty key gives a file that is shared with nobody, and that is deleted on release.
func (s *Session) Hold(key string, use Use) (*Hold, error) {
	c := s.cache
	c.mu.Lock()
	defer c.mu.Unlock()

	if err := c.ensureDir(); err != nil {
		return nil, err
	}
	e := c.findOrAdd(key)
	h := &Hold{cache: c, entry: e, use: use}
	c.update(e, func() {
		e.holders++
		if use == Mount {
			e.mounters++
		}
	})

	if key == "" {
		e.downloader = h
	}
	if use == Mount {
		s.mounts = append(s.mounts, h)
	}
	return h, nil
}
