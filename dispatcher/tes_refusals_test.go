package dispatcher_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/dispatcher"
	"github.com/berth-dispatch/berth/lib/api"
)

func TestRefusedTasksAreLoggedWithoutCredentials(t *testing.T) {
	t.Parallel()
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = logFile.Close() })
	s := serveWith(t, dispatcher.Options{Log: slog.New(slog.NewTextHandler(logFile, nil))},
		"runtime: process\npool: {max_nodes: 0}\ninstance_types: [{name: small, cpus: 1, memory: 1GiB}]")
	ann := s.token("ann", api.User)

	task := func(fields string) string { return `{"name": "align", ` + fields + `}` }
	input := func(url string) string {
		return task(`"inputs": [{"path": "/a", "url": "` + url + `"}], ` + anExecutor)
	}
	const annsTask = "owner=ann name=align status=400"
	tests := []struct{ token, body, who, cause string }{
		{ann, task(`"executors": [`), annsTask, "this is not valid JSON"},
		{ann, task(`"executors": []`), annsTask, "executors: required"},
		{ann, task(`"resources": {"cpuCores": 9}, ` + anExecutor), annsTask, "resources.cpu_cores: 9 is more than"},
		{ann, input("https://me:hunter2@example.com/a?sig=hunter2"), annsTask, "https://example.com/a is outside storage.allow"},
		{ann, input("s3://bucket/a?X-Amz-Signature=hunter2"), annsTask, "s3://bucket/a"},
		{ann, input("s3://key:hunter2/hunter2@bucket/a"), annsTask, "s3://bucket/a"},
		{ann, input("ftp://me:hunter2@example.com/a#hunter2"), annsTask, "ftp://example.com/a"},
		{ann, input("example.com/a?sig=hunter2"), annsTask, "example.com/a"},
		{ann, task(`"executors": [{"image": "me:hunter2@example.com/a", "command": ["x"]}]`), annsTask, "not an image name"},
		{ann, task(`"description": "` + strings.Repeat("x", 33<<20) + `"`), `owner=ann name="" status=413`, "the body is over"},
		{s.token("vic", api.Viewer), task(anExecutor), "owner=vic name=align status=403", "the role viewer"},
		{"hunter2", task(anExecutor), `owner="" name="" status=401`, "token"},
	}
	for i, test := range tests {
		s.call(test.token, createTask, test.body)

		log, err := os.ReadFile(logFile.Name())
		s.must(err)
		refusals := strings.Split(string(log), `msg="a task was refused"`)[1:]
		if len(refusals) != i+1 {
			t.Fatalf("after %d refusals, the log is:\n%s", i+1, log)
		}
		got := refusals[i]
		if !strings.Contains(got, test.who) || !strings.Contains(got, test.cause) || strings.Contains(got, "hunter2") {
			t.Errorf("%.200s\nlogged%s want %s, and %s", test.body, got, test.who, test.cause)
		}
	}
}
