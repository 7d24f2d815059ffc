//go:build !linux

package cache

// canClone is false, because Go's copying of files shares blocks only on Linux.
func canClone(string) bool { return false }
