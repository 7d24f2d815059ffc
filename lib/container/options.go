package container

import (
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/berth-dispatch/berth/lib/document"
)

// This file checks the fields that say how an engine runs a container: its user, its /dev/shm and its limits.

const (
	// maxProcessLimit is just under the most process IDs that Linux can have, which leaves room for berth's init.
	maxProcessLimit = 4_000_000

	// An engine needs some files of its own to start a container, and Linux allows no more than the maximum.
	minOpenFileLimit = 32
	maxOpenFileLimit = 1_000_000_000
)

func (r *Request) checkOptions() *document.Error {
	switch {
	case r.ShmSize < 0:
		return document.Errorf("shm_size", "must be more than 0; leave it out to let /dev/shm hold as much as the memory")
	case r.MaxProcesses < 0 || r.MaxProcesses > maxProcessLimit:
		return document.Errorf("max_processes", "is %d; it must be from 1 to %d", r.MaxProcesses, maxProcessLimit)
	case r.MaxOpenFiles != 0 && (r.MaxOpenFiles < minOpenFileLimit || r.MaxOpenFiles > maxOpenFileLimit):
		return document.Errorf("max_open_files", "is %d; it must be from %d to %d",
			r.MaxOpenFiles, minOpenFileLimit, maxOpenFileLimit)
	default:
		return checkUser(r.User)
	}
}

func checkUser(text string) *document.Error {
	if text == "" {
		return nil
	}
	user, group, hasGroup := strings.Cut(text, ":")
	if !isAccount(user) || hasGroup && !isAccount(group) {
		return document.Errorf("user", "%.80q is not a user; write a name or a number from 0 to %d, "+
			"with a group after a colon if you want one, as in 1000:1000", text, math.MaxInt32)
	}
	return nil
}

// isAccount reports whether text could name a user or a group, or is a number that engines accept for one.
func isAccount(text string) bool {
	isNumber := strings.Trim(text, "0123456789") == ""
	if isNumber {
		_, err := strconv.ParseInt(text, 10, 32)
		return err == nil
	}
	const maxAccountBytes = 256
	isForbidden := func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_-.@$", c)
	}
	return len(text) <= maxAccountBytes && text[0] != '-' && !strings.ContainsFunc(text, isForbidden)
}

// setsLimits reports whether the request gives the size of /dev/shm, or a limit on processes or open files.
func (r *Request) setsLimits() bool {
	return r.ShmSize != 0 || r.MaxProcesses != 0 || r.MaxOpenFiles != 0
}
