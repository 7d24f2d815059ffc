package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-dispatch/berth/lib/container"
)

// These are the largest values that a trace may have. Larger ones could overflow.
const (
	maxTraceSeconds     = float64(maxDuration) / float64(time.Second)
	maxTraceCPUs        = 1e9
	maxTraceMemoryBytes = 1 << 60
)

// ReadTrace makes a scenario from a trace in WfFormat or in the Standard Workload
// Format (SWF), which may be gzipped. It tells the format from the content. Call
// [Scenario.SetSettings] before running the scenario.
func ReadTrace(file io.Reader) (*Scenario, error) {
	r := bufio.NewReader(file)
	if isGzipped(r) {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, fmt.Errorf("unzipping: %w", err)
		}
		r = bufio.NewReader(unzipped)
	}

	// Windows tools begin a file with a byte-order mark, and some write UTF-16.
	r = bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))

	read := readSWF
	if isJSONObject(r) {
		read = readWfFormat
	}
	jobs, err := read(r)
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		return nil, errors.New("there is no job in it; a trace is in WfFormat or SWF")
	}
	return &Scenario{cloud: defaultCloud(), jobs: jobs}, nil
}

// isGzipped looks at the start of r without consuming it. It ignores a read
// error, which will occur again when the trace is read.
func isGzipped(r *bufio.Reader) bool {
	const magic = "\x1f\x8b"
	head, _ := r.Peek(len(magic))
	return string(head) == magic
}

// isJSONObject looks at the start of r in the same way as isGzipped.
func isJSONObject(r *bufio.Reader) bool {
	const peekBytes = 512
	head, _ := r.Peek(peekBytes)
	return bytes.HasPrefix(bytes.TrimSpace(head), []byte("{"))
}

// traceDuration converts a time from a trace. It returns false if the time is negative, too long or not a number.
func traceDuration(seconds float64) (time.Duration, bool) {
	inRange := seconds >= 0 && seconds <= maxTraceSeconds
	return time.Duration(seconds * float64(time.Second)), inRange
}

// traceResources converts the size of a job from a trace. It returns false if
// an amount is negative, not a number, or large enough to overflow. An amount of
// zero is later replaced by the default from the settings.
func traceResources(cpus, memoryBytes float64) (container.Resources, bool) {
	inRange := cpus >= 0 && cpus <= maxTraceCPUs && memoryBytes >= 0 && memoryBytes <= maxTraceMemoryBytes
	return container.Resources{
		CPUs:   container.CPUs(cpus * float64(container.CPU)),
		Memory: container.Bytes(memoryBytes),
	}, inRange
}
