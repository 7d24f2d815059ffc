package local

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/berth-dispatch/berth/cloud"
)

// ReadConsole implements [cloud.ConsoleReader] with the end of the agent's log file.
func (d *Driver) ReadConsole(ctx context.Context, req cloud.ConsoleRequest) (string, error) {
	const maxBytes = 64 << 10
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if !filepath.IsLocal(req.Instance) {
		return "", fmt.Errorf("%q is not the ID of a local instance", req.Instance)
	}
	return d.locate(req.Instance).logTail(maxBytes)
}

// logTail returns the last maxBytes of the agent's log.
func (in instance) logTail(maxBytes int64) (string, error) {
	log, err := os.Open(in.path(logFile))
	if err != nil {
		return "", err
	}
	defer log.Close()

	_, _ = log.Seek(-maxBytes, io.SeekEnd) // This fails for a shorter log, which is then read from its start.
	tail, err := io.ReadAll(io.LimitReader(log, maxBytes))
	return string(tail), err
}
