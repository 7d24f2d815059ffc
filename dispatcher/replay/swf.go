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

// The Standard Workload Format has one job on each line, and a semicolon begins
// a comment. These are the positions of the fields that a replay uses. In any
// field, -1 means that the value is unknown.
const (
	swfJobNumber         = 0
	swfSubmitSeconds     = 1
	swfRunSeconds        = 3
	swfCPUs              = 4
	swfUsedKBPerCPU      = 6
	swfRequestedCPUs     = 7
	swfRequestedKBPerCPU = 9
	swfUser              = 11
	swfExecutable        = 13

	swfFieldCount = 18
)

// readSWF returns the jobs of an SWF trace. It leaves out those whose runtime is unknown, since they never ran.
func readSWF(r io.Reader) ([]job, error) {
	var jobs []job
	lines := bufio.NewScanner(r)
	number := 0
	for lines.Scan() {
		number++
		line, _, _ := strings.Cut(lines.Text(), ";")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}

		j, ran, err := parseSWFJob(fields)
		if err != nil {
			// If a read error cut the line short, that is the real cause.
			if readErr := lines.Err(); readErr != nil {
				err = readErr
			}
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if ran {
			j.origin = "line " + strconv.Itoa(number)
			jobs = append(jobs, j)
		}
	}
	return jobs, lines.Err()
}

// parseSWFJob returns the job on one line, and whether its runtime is known.
func parseSWFJob(fields []string) (j job, ran bool, err error) {
	if len(fields) != swfFieldCount {
		return job{}, false, fmt.Errorf("an SWF job has %d fields, and this has %d; a trace is in WfFormat or SWF",
			swfFieldCount, len(fields))
	}

	// The user and the executable are kept as text, and the other fields after the user are not used.
	var values [swfUser]float64
	for i := range values {
		values[i], err = strconv.ParseFloat(fields[i], 64)
		if err != nil {
			return job{}, false, fmt.Errorf("field %d: %q is not a number", i+1, fields[i])
		}
	}
	valueOrZero := func(field int) float64 { return max(0, values[field]) }

	// What the job really used is preferred to what it asked for.
	cpus := cmp.Or(valueOrZero(swfCPUs), valueOrZero(swfRequestedCPUs), 1)
	kbPerCPU := cmp.Or(valueOrZero(swfUsedKBPerCPU), valueOrZero(swfRequestedKBPerCPU))

	size, sizeOK := traceResources(cpus, cpus*kbPerCPU*float64(container.KiB))
	at, atOK := traceDuration(valueOrZero(swfSubmitSeconds))
	runtime, runtimeOK := traceDuration(valueOrZero(swfRunSeconds))
	if !sizeOK || !atOK || !runtimeOK {
		return job{}, false, fmt.Errorf("job %s is out of range; its times must be a year at most", fields[swfJobNumber])
	}

	j = job{
		request: container.Request{Count: 1, Owner: "user" + fields[swfUser], Resources: size},
		at:      at,
		runtime: runtime,
	}
	if executable := fields[swfExecutable]; !strings.HasPrefix(executable, "-") {
		j.request.Kind = executable
	}
	return j, values[swfRunSeconds] >= 0, nil
}
