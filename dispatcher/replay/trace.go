package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth-dispatch/berth/lib/container"
)

// ReadTrace reads a trace in WfFormat or SWF, gzipped or not. The scenario is yet to be given its settings.
func ReadTrace(file io.Reader) (*Scenario, error) {
	const sniffed = 512
	r := bufio.NewReader(file)
	if magic, _ := r.Peek(2); string(magic) == "\x1f\x8b" { // a failure to read shows again below
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, fmt.Errorf("unzipping: %w", err)
		}
		r = bufio.NewReader(unzipped)
	}
	read := readSWF
	if head, _ := r.Peek(sniffed); bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		read = readWfFormat
	}
	jobs, err := read(r)
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		return nil, errors.New("there is no job in it; a trace is in WfFormat or SWF")
	}
	return &Scenario{cloud: usualCloud(), jobs: jobs}, nil
}

// seconds converts a trace's time, and reports whether it is one that a run can hold.
func seconds(s float64) (time.Duration, bool) {
	return time.Duration(s * float64(time.Second)), s >= 0 && s <= time.Duration(longest).Seconds()
}

// resources converts a trace's amounts, and reports whether they are believable. Zero takes the default.
func resources(cpus, memoryBytes float64) (container.Resources, bool) {
	const mostCPUs, mostBytes = 1e9, 1 << 60
	return container.Resources{CPUs: container.CPUs(cpus * float64(container.CPU)), Memory: container.Bytes(memoryBytes)},
		cpus >= 0 && cpus <= mostCPUs && memoryBytes >= 0 && memoryBytes <= mostBytes
}
