package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/realpart"
)

// A tesTask has the fields of a TES task that the tests read.
type tesTask struct {
	ID, State       string
	Inputs, Outputs []struct{ Type string }
	Logs            []struct {
		Logs []struct {
			Stdout, Stderr string
			ExitCode       int `json:"exit_code"`
		}
		Outputs []struct {
			URL, Path string
			Size      string `json:"size_bytes"`
		}
		SystemLogs []string `json:"system_logs"`
		Metadata   map[string]string
	}
}

// exitCodes returns the exit code of each executor that ran.
func (task tesTask) exitCodes() []int {
	var codes []int
	for _, log := range task.Logs[0].Logs {
		codes = append(codes, log.ExitCode)
	}
	return codes
}

// taskWithInput returns a task that fetches one input and does nothing with it.
func taskWithInput(url string) string {
	return `{"inputs": [{"url": "` + url + `", "path": "/in"}], "executors": [{IMAGE, "command": ["true"]}]}`
}

func (s *server) requestTES(t testing.TB, method, path, body string) tesTask {
	t.Helper()
	reply := mustRequest(t, http.DefaultClient, method, s.url+"/v1/tasks"+path, "Bearer "+testToken, body)
	var task tesTask
	must(t, json.Unmarshal(reply, &task))
	return task
}

// createTask creates a task and returns its ID. In the body, IMAGE stands for a
// field that names the test image, and DATA for the server's data directory.
func (s *server) createTask(t testing.TB, body string) string {
	t.Helper()
	body = strings.NewReplacer("IMAGE", `"image": "`+realpart.Image+`"`, "DATA", s.path("data")).Replace(body)
	return s.requestTES(t, http.MethodPost, "", body).ID
}

// awaitTask waits until a task is in the state, and requires that its log contains
// the phrases. It fails at once if the task ends in another state.
func (s *server) awaitTask(t testing.TB, id, state string, phrases ...string) tesTask {
	t.Helper()
	var task tesTask
	realpart.Eventually(t, func() error {
		task = s.requestTES(t, http.MethodGet, "/"+id+"?view=FULL", "")
		unfinished := slices.Contains([]string{"QUEUED", "INITIALIZING", "RUNNING"}, task.State)
		if unfinished && task.State != state {
			return fmt.Errorf("the task is %+v", task)
		}
		return nil
	})

	logs := fmt.Sprint(task.Logs)
	isMissing := func(phrase string) bool { return !strings.Contains(logs, phrase) }
	if task.State != state || len(task.Logs) != 1 || slices.ContainsFunc(phrases, isMissing) {
		t.Fatalf("got %+v, want it %s with one log that has %q", task, state, phrases)
	}
	return task
}

// runTask calls createTask and then awaitTask.
func (s *server) runTask(t testing.TB, body, state string, phrases ...string) tesTask {
	t.Helper()
	return s.awaitTask(t, s.createTask(t, body), state, phrases...)
}
