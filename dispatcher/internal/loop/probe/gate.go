package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
)

const (
	maxStdoutBytes = 32 << 20
	maxStderrBytes = 200 // it goes into a message
)

// runGate runs a group's gate. The gate reads the waiting indexes, one a line, and
// prints those that may start. waiting must be sorted.
func (p *Prober) runGate(ctx context.Context, check model.DependencyCheck, waiting []int) ([]int, error) {
	command := p.Settings.Gates[check.Gate]
	if len(command) == 0 {
		return nil, errors.New("it is no longer in dependencies.gates")
	}
	request, err := p.Request(ctx, check.Group)
	if err != nil {
		return nil, err
	}
	release, err := p.acquire(ctx, source{gate: check.Gate})
	if err != nil {
		return nil, err
	}
	defer release()

	ctx, cancel := context.WithTimeout(ctx, time.Duration(p.Settings.CheckTimeout))
	defer cancel()
	stdout := &limitedBuffer{limit: maxStdoutBytes}
	stderr := &limitedBuffer{limit: maxStderrBytes}
	gate := exec.CommandContext(ctx, command[0], command[1:]...)
	gate.Env = gateEnv(check, &request)
	gate.Stdin = bytes.NewReader(formatIndexes(waiting))
	gate.Stdout = stdout
	gate.Stderr = stderr

	// A gate is often a script. Give it a process group, so that a timeout kills its children too.
	gate.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	gate.Cancel = func() error { return syscall.Kill(-gate.Process.Pid, syscall.SIGKILL) }
	gate.WaitDelay = timeoutGrace

	err = gate.Run()
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("it did not finish within dependencies.check_timeout (%s)", p.Settings.CheckTimeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		// ErrWaitDelay is no failure: the gate succeeded, but left a child that holds its output open.
		return nil, withStderr(err, stderr.text.String())
	case stdout.overflowed:
		return nil, fmt.Errorf("it printed more than %d bytes", maxStdoutBytes)
	}
	return parseGateOutput(stdout.text.String(), waiting)
}

// gateEnv returns the dispatcher's environment, with variables that describe the
// group. It leaves out the dispatcher's own BERTH_ variables, which may hold the admin token.
func gateEnv(check model.DependencyCheck, request *container.Request) []string {
	labels := []byte("{}")
	if len(request.Labels) > 0 {
		labels, _ = json.Marshal(request.Labels) // strings always encode
	}
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "BERTH_") })
	return append(env,
		"BERTH_GROUP="+check.Group.String(),
		"BERTH_OWNER="+check.Owner,
		"BERTH_NAME="+request.Name,
		"BERTH_LABELS="+string(labels),
	)
}

func formatIndexes(indexes []int) []byte {
	var lines []byte
	for _, index := range indexes {
		lines = strconv.AppendInt(lines, int64(index), 10)
		lines = append(lines, '\n')
	}
	return lines
}

// withStderr adds what a failed gate printed, on one line, to its error.
func withStderr(err error, stderr string) error {
	oneLine := strings.Join(strings.Fields(stderr), " ")
	if oneLine == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, oneLine)
}

// parseGateOutput returns the waiting indexes that a gate's output names. The
// output is indexes and ranges such as 3-7, separated by white space or commas.
// Anything else makes all of it invalid, so that a number in an error message
// cannot start a container.
func parseGateOutput(output string, waiting []int) ([]int, error) {
	// Marking every index of every range could take quadratic time. Instead, note
	// where each range starts and ends in waiting, and then keep a running total.
	changeInRanges := make([]int, len(waiting)+1)
	for word := range strings.FieldsSeq(strings.ReplaceAll(output, ",", " ")) {
		first, last, ok := parseRange(word)
		if !ok {
			return nil, fmt.Errorf("it printed %.40q, which is neither an index nor a range such as 3-7", word)
		}
		start, _ := slices.BinarySearch(waiting, first)
		end, _ := slices.BinarySearch(waiting, last+1)
		changeInRanges[start]++
		changeInRanges[end]--
	}

	var opened []int
	ranges := 0 // how many ranges contain the current index
	for i, index := range waiting {
		ranges += changeInRanges[i]
		if ranges > 0 {
			opened = append(opened, index)
		}
	}
	return opened, nil
}

// parseRange parses "3-7", or a single index as a range of one.
func parseRange(word string) (first, last int, ok bool) {
	const bits = 62 // so that last+1 cannot overflow
	firstText, lastText, isRange := strings.Cut(word, "-")
	if !isRange {
		lastText = firstText
	}
	from, fromErr := strconv.ParseUint(firstText, 10, bits)
	to, toErr := strconv.ParseUint(lastText, 10, bits)
	if fromErr != nil || toErr != nil || to < from {
		return 0, 0, false
	}
	return int(from), int(to), true
}

// A limitedBuffer keeps the first bytes that are written to it, and discards the
// rest. It never fails a write, because that would break the gate's pipe.
type limitedBuffer struct {
	limit      int
	text       strings.Builder
	overflowed bool
}

func (b *limitedBuffer) Write(data []byte) (int, error) {
	kept := min(len(data), b.limit-b.text.Len())
	b.text.Write(data[:kept])
	if kept < len(data) {
		b.overflowed = true
	}
	return len(data), nil
}
