package main

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// A tesTask is what the tests read of one.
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
	}
}

// exchange makes one request, and requires a success.
func exchange(t testing.TB, client *http.Client, method, url, authorization, body string) []byte {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Authorization", authorization)
	response, err := client.Do(req)
	must(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s %s (%v)", method, url, response.Status, reply, err)
	}
	return reply
}

func (s *server) overTES(t testing.TB, method, path, body string) (task tesTask) {
	t.Helper()
	must(t, json.Unmarshal(exchange(t, http.DefaultClient, method, s.url+"/v1/tasks"+path, "Bearer "+testToken, body), &task))
	return task
}

// createTask fills in the test image for IMAGE, and the server's folder of data for DATA.
func (s *server) createTask(t testing.TB, body string) string {
	t.Helper()
	return s.overTES(t, http.MethodPost, "", strings.NewReplacer("IMAGE", `"image": "`+realpart.Image+`"`, "DATA", s.path("data")).Replace(body)).ID
}

func (s *server) awaitTask(t testing.TB, id, state string, words ...string) (task tesTask) {
	t.Helper()
	realpart.Eventually(t, func() error {
		if task = s.overTES(t, http.MethodGet, "/"+id+"?view=FULL", ""); task.State != state && slices.Contains([]string{"QUEUED", "INITIALIZING", "RUNNING"}, task.State) {
			return fmt.Errorf("it is %+v", task)
		}
		return nil
	})
	told := fmt.Sprint(task.Logs)
	if task.State != state || len(task.Logs) != 1 || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(told, w) }) {
		t.Fatalf("got %+v, want it %s with one log that has %q", task, state, words)
	}
	return task
}

func (task tesTask) exitCodes() (codes []int) {
	for _, log := range task.Logs[0].Logs {
		codes = append(codes, log.ExitCode)
	}
	return codes
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func putFiles(t testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

func filesIn(dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() {
			files[name] = read(filepath.Join(dir, name))
		}
		return nil
	})
	return files
}

const stagingSettings = `instance_types: [{name: small, cpus: 4, memory: 4GiB, price: 0.1}]
containers: {network: none, stop_grace: 1s}
defaults: {memory: 64MiB}
`

func TestTasksInARealEngine(t *testing.T) {
	engine := realpart.StartEngine(t)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		fmt.Fprintln(w, r.URL.Path)
	}))
	t.Cleanup(web.Close)
	s := startServer(t, stagingSettings+"storage: {allow: [FOLDER/data, '"+web.URL+"/open'], shared: [FOLDER/data/shared]}", "DOCKER_HOST="+engine.Host)
	putFiles(t, s.dir, map[string]string{"secret": "secret", "data/in/a": "a\n", "data/in/sub/b": "b\n", "data/shared/in/c": "c\n"})
	t.Run("each", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *server){
			"executors share files": executorsShareFiles, "shaped as Nextflow's": shapedAsNextflows, "the image is not hidden": imageIsNotHidden,
			"links expose nothing": linksExposeNothing, "failures": tasksFail, "native": nativeStaging,
			"stdin is left unread": stdinIsLeftUnread, "odd names": oddNames,
			"the web": func(t *testing.T, s *server) { webInputs(t, s, web.URL) },
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(t, s) })
		}
	})
	scratch, _ := filepath.Glob(s.path("state/nodes/*/agent/attempts/*/scratch"))
	same(t, append(scratch, engine.Containers(t)...), nil)
}

func executorsShareFiles(t *testing.T, s *server) {
	task := s.awaitTask(t, s.createTask(t, `{"volumes": ["/vol"],
		"inputs": [{"url": "file://DATA/in", "path": "/in"}, {"url": "DATA/shared/in/c", "path": "/odd, name/c"}, {"content": "d\n", "path": "/d"}],
		"outputs": [{"path": "/out/all", "url": "file://DATA/one/all%20of%20it"}, {"path": "/out/made", "url": "DATA/shared/one", "type": "DIRECTORY"},
			{"path": "/out/never", "url": "DATA/one/never"}],
		"executors": [{IMAGE, "command": ["cat", "/in/a", "/in/sub/b", "/odd, name/c", "/d"], "stdout": "/vol/joined"},
			{IMAGE, "command": ["sh", "-c", "echo $WORD >&2; mkdir /out/made && pwd > /out/made/where; exit 3"], "env": {"WORD": "oops"}, "workdir": "/w", "ignore_error": true},
			{IMAGE, "command": ["sort", "-r"], "stdin": "/vol/joined", "stdout": "/out/all"}]}`), "COMPLETE", "/out/never was not made")
	same(t, filesIn(s.path("data/one")), map[string]string{"all of it": "d\nc\nb\na\n"})
	same(t, filesIn(s.path("data/shared/one")), map[string]string{"where": "/w\n"})
	same(t, task.exitCodes(), []int{0, 3, 0})
	same(t, task.Logs[0].Logs[1].Stderr+task.Logs[0].Logs[0].Stdout, "oops\na\nb\nc\nd\n")
	same(t, fmt.Sprint(task.Inputs, task.Outputs), "[{DIRECTORY} {FILE} {FILE}] [{FILE} {DIRECTORY} {}]")
	same(t, fmt.Sprint(task.Logs[0].Outputs[0]), "{"+s.path("data/shared/one/where")+" /out/made/where 3}")
}

func stdinIsLeftUnread(t *testing.T, s *server) {
	lines := strings.Repeat("line\n", 2<<20)
	putFiles(t, s.path("data"), map[string]string{"lines": lines})
	for script, want := range map[string]string{
		"head -n 2": "line\nline\n",
		"head -n 1; exec <&-; sleep 1; echo late": "line\nlate\n",
		"head -c 2000000 /in; echo; wc -l":        lines[:2000000] + "\n2097152\n",
	} {
		s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "DATA/lines", "path": "/in"}], "outputs": [{"path": "/out/o", "url": "DATA/unread"}],
			"executors": [{IMAGE, "command": ["sh", "-c", "`+script+`"], "stdin": "/in", "stdout": "/out/o", "stderr": "/dev/stdout"}]}`), "COMPLETE")
		if got := read(s.path("data/unread")); got != want {
			t.Errorf("%s stored %d bytes, want %d: %.200q", script, len(got), len(want), got)
		}
	}
}

func oddNames(t *testing.T, s *server) {
	s.awaitTask(t, s.createTask(t, `{"outputs": [{"path": "/w/r[1]/*.txt", "path_prefix": "/w/r[1]", "url": "DATA/odd"}, {"path": "/w/link", "url": "DATA/odd/link"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "ls absent; ln -s /bin/sh /w/link"], "stdout": "/w/r[1]/a.txt", "stderr": "/dev/stdout"}]}`), "COMPLETE", "/w/link was skipped: it is")
	same(t, filesIn(s.path("data/odd")), map[string]string{"a.txt": "ls: absent: No such file or directory\n"})

	putFiles(t, s.path("data/latin"), map[string]string{"caf\xe9": ""})
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "DATA/latin", "path": "/in"}], "executors": [{IMAGE, "command": ["true"]}]}`), "SYSTEM_ERROR", `caf\xe9" is not UTF-8`)
}

// Nextflow calls folders files, has wildcards that match folders, and needs its own files after a failure.
func shapedAsNextflows(t *testing.T, s *server) {
	putFiles(t, s.path("data/nf"), map[string]string{".command.run": "cat index/a > a.txt; mkdir part1; ln -s /work/index/a part1/link; touch .hidden.txt; printf 7 > .exitcode; exit 7"})
	task := s.awaitTask(t, s.createTask(t, `{"resources": {"cpu_cores": 1, "ram_gb": 0.0625},
		"inputs": [{"url": "DATA/nf/.command.run", "path": "/work/.command.run", "type": "FILE"}, {"url": "DATA/in", "path": "/work/index", "type": "FILE"}],
		"outputs": [{"url": "DATA/nf/.exitcode", "path": "/work/.exitcode", "type": "FILE"}, {"url": "DATA/nf/.command.trace", "path": "/work/.command.trace"},
			{"url": "DATA/nf", "path": "/work/*.{txt,csv}", "path_prefix": "/work", "type": "FILE"}, {"url": "DATA/nf", "path": "/work/part[[:digit:]]", "path_prefix": "/work/"}],
		"executors": [{IMAGE, "command": ["sh", ".command.run"], "workdir": "/work"}]}`), "EXECUTOR_ERROR")
	must(t, os.Remove(s.path("data/nf/.command.run")))
	same(t, filesIn(s.path("data/nf")), map[string]string{".exitcode": "7", "a.txt": "a\n", "part1/link": "a\n"})
	same(t, task.exitCodes(), []int{7})
}

func imageIsNotHidden(t *testing.T, s *server) {
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"content": "#!/bin/sh\necho $1", "path": "/bin/say"}, {"content": "x", "path": "/a:b/x"}],
		"outputs": [{"path": "/bin/said", "url": "DATA/image/said"}, {"path": "/top", "url": "DATA/image/top"}, {"path": "/bin/*.log", "path_prefix": "/bin", "url": "DATA/image"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "say one > said; say two > 2.a; ln 2.a 2.log"], "workdir": "/bin"},
			{IMAGE, "command": ["sh", "-c", "cat /bin/said /a:b/x > /top"]}]}`), "COMPLETE")
	same(t, filesIn(s.path("data/image")), map[string]string{"said": "one\n", "2.log": "two\n", "top": "one\nx"})
}

func linksExposeNothing(t *testing.T, s *server) {
	secret := s.path("secret")
	s.awaitTask(t, s.createTask(t, `{"volumes": ["/v"], "executors": [{IMAGE, "command": ["ln", "-s", "`+secret+`", "/v/log"]},
		{IMAGE, "command": ["echo", "overwritten"], "stdout": "/v/log"}]}`), "SYSTEM_ERROR", "stdout")
	same(t, read(secret), "secret")
	s.awaitTask(t, s.createTask(t, `{"outputs": [{"path": "/out/all", "url": "DATA/links"}, {"path": "/out/one", "url": "DATA/links/one"},
			{"path": "/out/up/secret", "url": "DATA/links/up"}, {"path": "/out/*/sec*", "path_prefix": "/out", "url": "DATA/links"}, {"path": "/bin/away", "url": "DATA/links/bin"}],
		"executors": [{IMAGE, "workdir": "/out", "command": ["sh", "-c", "mkdir all; echo kept > all/kept; mkfifo all/pipe; ln -s . all/loop; rmdir up; ln -s `+s.dir+` up; `+
		`ln -s ../../../../../../../../secret all/relative; for name in one all/link /bin/away; do ln -s `+secret+` $name; done"]}]}`), "COMPLETE", "/out/all/link was skipped")
	same(t, filesIn(s.path("data/links")), map[string]string{"kept": "kept\n"})

	for _, folder := range []string{"DATA", "DATA/shared"} {
		must(t, os.Symlink(s.dir, strings.Replace(folder, "DATA", s.path("data"), 1)+"/away"))
		s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "`+folder+`/away/secret", "path": "/in"}], "executors": [{IMAGE, "command": ["true"]}]}`), "SYSTEM_ERROR", "storage.allow")
		s.awaitTask(t, s.createTask(t, `{"outputs": [{"url": "`+folder+`/away/secret", "path": "/o/x"}], "executors": [{IMAGE, "command": ["touch", "/o/x"]}]}`), "SYSTEM_ERROR", "storage.allow")
	}
	same(t, read(secret), "secret")
}

func tasksFail(t *testing.T, s *server) {
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"url": "DATA/absent", "path": "/in"}], "executors": [{IMAGE, "command": ["true"]}]}`),
		"SYSTEM_ERROR", "input_error", s.path("data/absent")+": it does not exist")
	task := s.awaitTask(t, s.createTask(t, `{"executors": [{IMAGE, "command": ["nothing"]}, {IMAGE, "command": ["true"]}]}`), "EXECUTOR_ERROR")
	same(t, task.exitCodes(), []int{127})
	task = s.awaitTask(t, s.createTask(t, `{"resources": {"ram_gb": 0.02}, "executors": [{IMAGE, "command": ["tail", "/dev/zero"]}]}`), "EXECUTOR_ERROR", "out_of_memory")
	same(t, task.exitCodes(), []int{137})
	s.awaitTask(t, s.createTask(t, `{"resources": {"backend_parameters": {"timeout": "1s"}},
		"executors": [{IMAGE, "command": ["true"]}, {IMAGE, "command": ["sleep", "300"], "ignore_error": true}]}`), "EXECUTOR_ERROR", "timeout")
	s.awaitTask(t, s.createTask(t, `{"inputs": [{"content": "x", "path": "/bin"}], "executors": [{IMAGE, "command": ["true"]}]}`), "EXECUTOR_ERROR")

	id := s.createTask(t, `{"outputs": [{"url": "DATA/cancelled/x", "path": "/o/x"}], "executors": [{IMAGE, "command": ["sleep", "300"], "stdout": "/o/x"}]}`)
	s.awaitTask(t, id, "RUNNING")
	s.overTES(t, http.MethodPost, "/"+id+":cancel", "")
	s.awaitTask(t, id, "CANCELED")
	same(t, filesIn(s.path("data/cancelled")), map[string]string{})
}

func nativeStaging(t *testing.T, s *server) {
	putFiles(t, s.path("data/parts"), map[string]string{"00": "first", "01": "second"})
	request := container.Request{Image: realpart.Image, Command: []string{"cp", "/in/k", "/out/copy"}, Count: 2,
		Inputs: []container.Input{{URL: s.path("data/parts/{index:02}"), Path: "/in/k"}}, Outputs: []container.Output{{Path: "/out", URL: s.path("data/native/{index}")}}}
	lacking := container.Request{Image: realpart.Image, Command: trivial, Outputs: []container.Output{{Path: "/out/x", URL: s.path("data/native/x")}}}
	submitted, err := s.Submit(t.Context(), request, lacking)
	must(t, err)
	for i, state := range []string{"COMPLETE", "COMPLETE", "SYSTEM_ERROR"} {
		s.awaitTask(t, submitted.IDs[i].String(), state)
	}
	s.awaitTask(t, submitted.IDs[2].String(), "SYSTEM_ERROR", "output_error", "/out/x")
	same(t, filesIn(s.path("data/native")), map[string]string{"0/copy": "first", "1/copy": "second"})
}

func webInputs(t *testing.T, s *server, web string) {
	from := func(url string) string {
		return s.createTask(t, `{"inputs": [{"url": "`+web+url+`", "path": "/in"}], "executors": [{IMAGE, "command": ["cat", "/in"]}]}`)
	}
	s.awaitTask(t, from("/open/a?to=/open/b"), "COMPLETE", "/open/b\n")
	s.awaitTask(t, from("/open/a?to=/closed"), "SYSTEM_ERROR", "/closed is outside storage.allow")
}

const inPlainProcesses = twoSlots + "runtime: process\n"

func TestATaskOutlivesItsNodeAndItsDispatcher(t *testing.T) {
	s := startServer(t, inPlainProcesses+"storage: {allow: [FOLDER/data]}")
	id := s.createTask(t, `{"outputs": [{"path": "/out/attempt", "url": "DATA/attempt"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "until [ -e `+s.path("go")+` ]; do sleep 0.02; done; echo $BERTH_ATTEMPT > out/attempt; echo > `+s.path("ran")+`"]}]}`)
	s.awaitTask(t, id, "RUNNING")
	must(t, syscall.Kill(s.agentPID(), syscall.SIGKILL))
	s.awaitAttempt(1, 2)
	_ = s.stop(syscall.SIGKILL)
	s.touch("go")
	s.awaitFile("ran", 1)
	s.start()
	same(t, s.awaitTask(t, id, "COMPLETE").exitCodes(), []int{0})
	same(t, filesIn(s.path("data")), map[string]string{"attempt": "2\n"})
}
