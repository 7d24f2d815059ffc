package replay

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/berth-dispatch/berth/lib/container"
)

// The columns of the Standard Workload Format. In each, -1 is unknown.
const (
	swfSubmitted     = 1
	swfRuntime       = 3
	swfCPUs          = 4
	swfUsedKB        = 6 // a processor
	swfRequestedCPUs = 7
	swfRequestedKB   = 9 // a processor
	swfUser          = 11
	swfColumns       = 18
)

// readSWF leaves out a job whose runtime is unknown, since it never ran.
func readSWF(r io.Reader) (jobs []job, err error) {
	lines := bufio.NewScanner(r)
	for number := 1; lines.Scan(); number++ {
		line, _, _ := strings.Cut(lines.Text(), ";")
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		j, ran, err := swfJob(words)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, cmp.Or(lines.Err(), err))
		}
		if j.origin = "line " + strconv.Itoa(number); ran {
			jobs = append(jobs, j)
		}
	}
	return jobs, lines.Err()
}

func swfJob(words []string) (j job, ran bool, err error) {
	if len(words) != swfColumns {
		return j, false, fmt.Errorf("an SWF job has %d fields, and this has %d; a trace is in WfFormat or SWF", swfColumns, len(words))
	}
	var values [swfColumns]float64
	for i, word := range words[:swfUser] {
		if values[i], err = strconv.ParseFloat(word, 64); err != nil {
			return j, false, fmt.Errorf("field %d: %q is not a number", i+1, word)
		}
	}
	known := func(column int) float64 { return max(0, values[column]) }
	cpus := cmp.Or(known(swfCPUs), known(swfRequestedCPUs), 1)
	size, sizeOK := resources(cpus, cpus*cmp.Or(known(swfUsedKB), known(swfRequestedKB))*float64(container.KiB))
	at, atOK := seconds(known(swfSubmitted))
	runtime, runtimeOK := seconds(known(swfRuntime))
	if !sizeOK || !atOK || !runtimeOK {
		return j, false, fmt.Errorf("job %s is out of range; its times must be a year at most", words[0])
	}
	request := container.Request{Count: 1, Owner: "user" + words[swfUser], Resources: size}
	return job{request: request, at: at, runtime: runtime}, values[swfRuntime] >= 0, nil
}
