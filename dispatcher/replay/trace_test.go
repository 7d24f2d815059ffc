package replay_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/replay"
)

func readTrace(t *testing.T, text string) *replay.Scenario {
	t.Helper()
	s, err := replay.ReadTrace(strings.NewReader(text))
	must(t, err)
	return withSettings(t, s, instanceTypes)
}

// Memory decides the lower bound on the cost here, so a wrong unit changes the report.
func TestEveryVersionOfWfFormatGivesTheSameRun(t *testing.T) {
	const latest = `{"workflow": {
		"specification": {"tasks": [{"id": "1", "name": "a"}, {"id": "2", "name": "b", "parents": ["1"]}]},
		"execution": {"tasks": [
			{"id": "1", "runtimeInSeconds": 100, "coreCount": 2},
			{"id": "2", "runtimeInSeconds": 900, "memoryInBytes": 12e9}]}}}`
	want := run(t, readTrace(t, latest))
	within(t, "the bound on the makespan", want.MakespanBound, 1060, 1060)

	for version, text := range map[string]string{
		"1.0 to 1.2": `{"workflow": {"jobs": [
			{"name": "a", "runtime": 100, "cores": 2},
			{"name": "b", "runtime": 900, "memory": 12e6, "parents": ["a"]}]}}`,
		"1.3, with only children": `{"workflow": {"tasks": [
			{"name": "a", "id": "1", "runtime": 100, "cores": 2.0, "children": ["b"]},
			{"name": "b", "id": "2", "runtime": 900, "memory": 12e6}]}}`,
		"1.4, with a parent's id": `{"workflow": {"tasks": [
			{"name": "a", "id": "1", "runtimeInSeconds": 100, "cores": 2, "children": ["b"]},
			{"name": "b", "id": "2", "runtimeInSeconds": 900, "memoryInBytes": 12e9, "parents": ["1"]}]}}`,
		"1.5, with a byte-order mark": "\ufeff" + latest,
	} {
		if got := run(t, readTrace(t, text)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v; want %+v", version, got, want)
		}
	}
}

func TestABadFieldIsNamedWithItsTask(t *testing.T) {
	const noRuntime = `task "a": runtimeInSeconds (runtime before WfFormat 1.4) is missing or null`
	for replacement, want := range map[string]string{
		`"runtimeInSeconds": null`:               noRuntime,
		`"avgCPU": 1`:                            noRuntime,
		`"runtimeInSeconds": "100"`:              `task "a": runtimeInSeconds: expected a number, not text in quotes`,
		`"runtimeInSeconds": -1`:                 `task "a": runtimeInSeconds: -1 is out of range`,
		`"runtimeInSeconds": 1e999`:              `task "a": runtimeInSeconds: 1e999 is out of range`,
		`"runtime": 1, "memory": -2`:             `task "a": memory: -2 is out of range`,
		`"command": {"program": ["ls"]}`:         `task "a": command.program: expected text in quotes, not a list`,
		`"runtimeInSeconds": 1}, 7, {"id": "z"`:  `workflow.execution.tasks[1]: expected keys and values, not a number`,
		`"runtimeInSeconds": 1}, {}, {"id": "z"`: `workflow.execution.tasks[1]: the task has no id and no name`,
		`"runtimeInSeconds": 1,`:                 `line 8: this is not valid JSON`,
	} {
		text := strings.Replace(diamond, `"runtimeInSeconds": 100`, replacement, 1)
		if _, err := replay.ReadTrace(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %s", replacement, err, want)
		}
	}
}

// shortTasks returns a trace of tasks that take a second each. fields has a %[1]d for the task's number.
func shortTasks(count int, fields string) string {
	tasks := make([]string, count)
	for i := range tasks {
		tasks[i] = fmt.Sprintf(`{"runtime": 1, `+fields+`}`, i)
	}
	return `{"workflow": {"tasks": [` + strings.Join(tasks, ",") + `]}}`
}

// Forty one-CPU containers take ten nodes, unless berth knows that they are short.
func TestWhatIsLearnedAppliesToTheSameKindOfAnyOwner(t *testing.T) {
	for name, test := range map[string]struct {
		earlier string
		entry   string
		learns  bool
	}{
		"a program":        {shortTasks(3, `"name": "x%d0", "command": {"program": "align"}`), "kind: align", true},
		"another owner":    {shortTasks(3, `"name": "align_ID00%d"`), "kind: align, owner: ann", true},
		"a script":         {shortTasks(3, `"name": "align_%d", "command": {"program": "a | b"}`), "name: align", true},
		"a numbered id":    {shortTasks(3, `"name": "align%[1]d", "command": {"program": "align%[1]d"}`), "kind: align", true},
		"another kind":     {shortTasks(3, `"name": "sort_%d"`), "kind: align", false},
		"an executable":    {"1 0 -1 1 1 -1 -1 -1 -1 -1 -1 7 1 12 -1 1 -1 -1", "kind: 12, owner: user7", true},
		"another SWF user": {"1 0 -1 1 1 -1 -1 -1 -1 -1 -1 7 1 12 -1 1 -1 -1", "kind: 12, owner: user8", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := parse(t, settings+"workload: [{count: 40, runtime: 1s, "+test.entry+"}]")
			alone := run(t, s)
			s.LearnFrom(readTrace(t, test.earlier))
			r := run(t, s)
			if learned := r.NodesLaunched < alone.NodesLaunched; learned != test.learns {
				t.Errorf("it launched %d nodes, and %d without the earlier run", r.NodesLaunched, alone.NodesLaunched)
			}
			within(t, "completed", r.Completed, 40, 40)
			within(t, "the bound on the cost", r.CostBound, alone.CostBound, alone.CostBound)

			advice, err := s.Tune(t.Context(), 1)
			must(t, err)
			within(t, "the cost that tune starts from", advice.Given.Cost, r.Cost, r.Cost)
		})
	}
}
