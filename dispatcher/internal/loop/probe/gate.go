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
)

const (
	mostAnswer    = 32 << 20 // of what a gate prints
	mostComplaint = 200      // of what it says went wrong
)

// askGate runs a group's gate, and returns those of the waiting indexes that it printed.
func (p *Prober) askGate(ctx context.Context, check model.DependencyCheck, waiting []int) ([]int, error) {
	words := p.Settings.Gates[check.Gate]
	if len(words) == 0 {
		return nil, errors.New("dependencies.gates no longer has it")
	}
	request, err := p.Request(ctx, check.Group)
	if err != nil {
		return nil, err
	}
	release, err := p.takeTurn(ctx, "gate "+check.Gate)
	if err != nil {
		return nil, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(p.Settings.CheckTimeout))
	defer cancel()

	var indexes []byte
	for _, index := range waiting {
		indexes = append(strconv.AppendInt(indexes, int64(index), 10), '\n')
	}
	labels := []byte("{}")
	if len(request.Labels) > 0 {
		labels, _ = json.Marshal(request.Labels) // strings always encode
	}
	answer, complaint := &capped{room: mostAnswer}, &capped{room: mostComplaint}
	gate := exec.CommandContext(ctx, words[0], words[1:]...)
	gate.Stdin, gate.Stdout, gate.Stderr = bytes.NewReader(indexes), answer, complaint
	gate.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "BERTH_") }),
		"BERTH_GROUP="+check.Group.String(), "BERTH_OWNER="+check.Owner, "BERTH_NAME="+request.Name, "BERTH_LABELS="+string(labels))
	gate.SysProcAttr, gate.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, overdueAfter
	gate.Cancel = func() error { return syscall.Kill(-gate.Process.Pid, syscall.SIGKILL) }

	switch err := gate.Run(); {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("it did not end within dependencies.check_timeout (%s)", p.Settings.CheckTimeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, errors.New(strings.TrimSuffix(err.Error()+": "+strings.Join(strings.Fields(complaint.text.String()), " "), ": "))
	case answer.room < 0:
		return nil, fmt.Errorf("it printed over %d bytes", mostAnswer)
	}
	return readAnswer(answer.text.String(), waiting)
}

// readAnswer takes numbers and ranges such as 3-7. With anything else in it, all of it is doubted.
func readAnswer(answer string, waiting []int) (opened []int, err error) {
	// Each range adds one where it begins and takes one away where it ends, so many long ones cost little.
	edges := make([]int, len(waiting)+1)
	for word := range strings.FieldsSeq(strings.ReplaceAll(answer, ",", " ")) {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 62)
		last, lastErr := strconv.ParseUint(to, 10, 62)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("it printed %.40q, which is neither an index nor a range such as 3-7", word)
		}
		begin, _ := slices.BinarySearch(waiting, int(first))
		end, _ := slices.BinarySearch(waiting, int(last)+1)
		edges[begin]++
		edges[end]--
	}
	depth := 0
	for i, index := range waiting {
		if depth += edges[i]; depth > 0 {
			opened = append(opened, index)
		}
	}
	return opened, nil
}

// A capped keeps the start of what is written to it. Its room falls below 0 if there was more.
type capped struct {
	text strings.Builder
	room int
}

func (c *capped) Write(data []byte) (int, error) {
	c.text.Write(data[:max(0, min(c.room, len(data)))])
	c.room -= len(data)
	return len(data), nil
}
