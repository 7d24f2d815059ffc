package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestTasksInARealEngine(t *testing.T) {
	engine := realpart.StartEngine(t)

	// The web server replies with the path, or redirects to the parameter "to".
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		fmt.Fprintln(w, r.URL.Path)
	}))
	t.Cleanup(web.Close)

	s := startServer(t, `instance_types: [{name: small, cpus: 4, memory: 4GiB, price: 0.1}]
containers: {network: none, stop_grace: 1s}
defaults: {memory: 64MiB}
storage: {allow: [FOLDER/data, '`+web.URL+`/open'], shared: [FOLDER/data/shared]}`, "DOCKER_HOST="+engine.Host)
	writeFiles(t, s.dir, map[string]string{
		"secret":           "secret",
		"data/in/a":        "a\n",
		"data/in/sub/b":    "b\n",
		"data/shared/in/c": "c\n",
	})

	tests := map[string]func(*testing.T, *server){
		"executors share files":        testExecutorsShareFiles,
		"a task as Nextflow writes it": testNextflowTask,
		"the image's files stay":       testImageFilesStayVisible,
		"symlinks expose nothing":      testSymlinksExposeNothing,
		"failures":                     testTaskFailures,
		"the native API":               testNativeStaging,
		"stdin is left unread":         testStdinLeftUnread,
		"patterns from Nextflow":       testNextflowPatterns,
		"streams to files are live":    testRedirectedStreams,
		"unusual names":                testUnusualNames,
		"inputs from the web":          func(t *testing.T, s *server) { testWebInputs(t, s, web.URL) },
	}
	// This outer subtest returns only when its parallel subtests have ended.
	t.Run("each", func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, s)
			})
		}
	})

	scratchDirs, _ := filepath.Glob(s.path("state/nodes/*/agent/attempts/*/scratch"))
	assertEqual(t, append(scratchDirs, engine.Containers(t)...), nil)
}

func testExecutorsShareFiles(t *testing.T, s *server) {
	task := s.runTask(t, `{
		"volumes": ["/vol"],
		"inputs": [
			{"url": "file://DATA/in", "path": "/in"},
			{"url": "DATA/shared/in/c", "path": "/odd, name/c"},
			{"content": "d\n", "path": "/d"}],
		"outputs": [
			{"path": "/out/all", "url": "file://DATA/one/all%20of%20it"},
			{"path": "/out/made", "url": "DATA/shared/one", "type": "DIRECTORY"},
			{"path": "/out/never", "url": "DATA/one/never"}],
		"executors": [
			{IMAGE, "command": ["cat", "/in/a", "/in/sub/b", "/odd, name/c", "/d"], "stdout": "/vol/joined"},
			{IMAGE, "command": ["sh", "-c", "echo $WORD >&2; mkdir /out/made && pwd > /out/made/where; exit 3"],
				"env": {"WORD": "oops"}, "workdir": "/w", "ignore_error": true},
			{IMAGE, "command": ["sort", "-r"], "stdin": "/vol/joined", "stdout": "/out/all"}]}`,
		"COMPLETE", "/out/never was not made")

	assertEqual(t, filesIn(s.path("data/one")), map[string]string{"all of it": "d\nc\nb\na\n"})
	assertEqual(t, filesIn(s.path("data/shared/one")), map[string]string{"where": "/w\n"})
	assertEqual(t, task.exitCodes(), []int{0, 3, 0})
	assertEqual(t, task.Logs[0].Logs[0].Stdout, "a\nb\nc\nd\n")
	assertEqual(t, task.Logs[0].Logs[1].Stderr, "oops\n")
	assertEqual(t, fmt.Sprint(task.Inputs, task.Outputs), "[{DIRECTORY} {FILE} {FILE}] [{FILE} {DIRECTORY} {}]")
	assertEqual(t, fmt.Sprint(task.Logs[0].Outputs[0]), "{"+s.path("data/shared/one/where")+" /out/made/where 3}")
}

// All of a command's output must be kept, however little of its input it reads.
func testStdinLeftUnread(t *testing.T, s *server) {
	lines := strings.Repeat("line\n", 2<<20)
	writeFiles(t, s.path("data"), map[string]string{"lines": lines})

	wantByScript := map[string]string{
		"head -n 2": "line\nline\n",
		"head -n 1; exec <&-; sleep 1; echo late": "line\nlate\n",
		"head -c 2000000 /in; echo; wc -l":        lines[:2000000] + "\n2097152\n",
	}
	for script, want := range wantByScript {
		s.runTask(t, `{
			"inputs": [{"url": "DATA/lines", "path": "/in"}],
			"outputs": [{"path": "/out/o", "url": "DATA/unread"}],
			"executors": [{IMAGE, "command": ["sh", "-c", "`+script+`"],
				"stdin": "/in", "stdout": "/out/o", "stderr": "/dev/stdout"}]}`,
			"COMPLETE")
		if got := readFile(s.path("data/unread")); got != want {
			t.Errorf("%s stored %d bytes, want %d: %.200q", script, len(got), len(want), got)
		}
	}
}

func testUnusualNames(t *testing.T, s *server) {
	s.runTask(t, `{
		"outputs": [
			{"path": "/w/r[1]/*.txt", "path_prefix": "/w/r[1]", "url": "DATA/odd"},
			{"path": "/w/link", "url": "DATA/odd/link"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "ls absent; ln -s /bin/sh /w/link"],
			"stdout": "/w/r[1]/a.txt", "stderr": "/dev/stdout"}]}`,
		"COMPLETE", "/w/link was skipped: it is")
	assertEqual(t, filesIn(s.path("data/odd")), map[string]string{"a.txt": "ls: absent: No such file or directory\n"})

	writeFiles(t, s.path("data/latin"), map[string]string{"caf\xe9": ""})
	s.runTask(t, taskWithInput("DATA/latin"), "SYSTEM_ERROR", `caf\xe9" is not UTF-8`)
}

// Nextflow declares directories as files, uses wildcards that match directories,
// and needs its own files to be stored after a failure.
func testNextflowTask(t *testing.T, s *server) {
	const script = "cat index/a > a.txt; mkdir part1; ln -s /work/index/a part1/link; touch .hidden.txt; " +
		"printf 7 > .exitcode; exit 7"
	writeFiles(t, s.path("data/nf"), map[string]string{".command.run": script})

	task := s.runTask(t, `{
		"resources": {"cpu_cores": 1, "ram_gb": 0.0625},
		"inputs": [
			{"url": "DATA/nf/.command.run", "path": "/work/.command.run", "type": "FILE"},
			{"url": "DATA/in", "path": "/work/index", "type": "FILE"}],
		"outputs": [
			{"url": "DATA/nf/.exitcode", "path": "/work/.exitcode", "type": "FILE"},
			{"url": "DATA/nf/.command.trace", "path": "/work/.command.trace"},
			{"url": "DATA/nf", "path": "/work/*.{txt,csv}", "path_prefix": "/work", "type": "FILE"},
			{"url": "DATA/nf", "path": "/work/part[[:digit:]]", "path_prefix": "/work/"}],
		"executors": [{IMAGE, "command": ["sh", ".command.run"], "workdir": "/work"}]}`,
		"EXECUTOR_ERROR")

	must(t, os.Remove(s.path("data/nf/.command.run")))
	assertEqual(t, filesIn(s.path("data/nf")), map[string]string{".exitcode": "7", "a.txt": "a\n", "part1/link": "a\n"})
	assertEqual(t, task.exitCodes(), []int{7})
}

// Inputs and outputs under /bin must not hide the programs that the image has there.
func testImageFilesStayVisible(t *testing.T, s *server) {
	s.runTask(t, `{
		"inputs": [
			{"content": "#!/bin/sh\necho $1", "path": "/bin/say"},
			{"content": "x", "path": "/a:b/x"}],
		"outputs": [
			{"path": "/bin/said", "url": "DATA/image/said"},
			{"path": "/top", "url": "DATA/image/top"},
			{"path": "/bin/*.log", "path_prefix": "/bin", "url": "DATA/image"}],
		"executors": [
			{IMAGE, "command": ["sh", "-c", "say one > said; say two > 2.a; ln 2.a 2.log"], "workdir": "/bin"},
			{IMAGE, "command": ["sh", "-c", "cat /bin/said /a:b/x > /top"]}]}`,
		"COMPLETE")
	assertEqual(t, filesIn(s.path("data/image")), map[string]string{"said": "one\n", "2.log": "two\n", "top": "one\nx"})
}

func testSymlinksExposeNothing(t *testing.T, s *server) {
	secret := s.path("secret")

	// An executor's stdout is not written through a link that an earlier executor made.
	s.runTask(t, `{
		"volumes": ["/v"],
		"executors": [
			{IMAGE, "command": ["ln", "-s", "`+secret+`", "/v/log"]},
			{IMAGE, "command": ["echo", "overwritten"], "stdout": "/v/log"}]}`,
		"SYSTEM_ERROR", "stdout")
	assertEqual(t, readFile(secret), "secret")

	// Outputs are not read through links that lead out of the container.
	makeLinks := "mkdir all; echo kept > all/kept; mkfifo all/pipe; ln -s . all/loop; " +
		"rmdir up; ln -s " + s.dir + " up; " +
		"ln -s ../../../../../../../../secret all/relative; " +
		"for name in one all/link /bin/away; do ln -s " + secret + " $name; done"
	s.runTask(t, `{
		"outputs": [
			{"path": "/out/all", "url": "DATA/links"},
			{"path": "/out/one", "url": "DATA/links/one"},
			{"path": "/out/up/secret", "url": "DATA/links/up"},
			{"path": "/out/*/sec*", "path_prefix": "/out", "url": "DATA/links"},
			{"path": "/bin/away", "url": "DATA/links/bin"}],
		"executors": [{IMAGE, "workdir": "/out", "command": ["sh", "-c", "`+makeLinks+`"]}]}`,
		"COMPLETE", "/out/all/link was skipped")
	assertEqual(t, filesIn(s.path("data/links")), map[string]string{"kept": "kept\n"})

	// A link in the storage itself does not lead outside storage.allow.
	for _, dir := range []string{s.path("data"), s.path("data/shared")} {
		must(t, os.Symlink(s.dir, dir+"/away"))
		s.runTask(t, taskWithInput(dir+"/away/secret"), "SYSTEM_ERROR", "storage.allow")
		s.runTask(t, `{
			"outputs": [{"url": "`+dir+`/away/secret", "path": "/o/x"}],
			"executors": [{IMAGE, "command": ["touch", "/o/x"]}]}`,
			"SYSTEM_ERROR", "storage.allow")
	}
	assertEqual(t, readFile(secret), "secret")
}

func testTaskFailures(t *testing.T, s *server) {
	s.runTask(t, taskWithInput("DATA/absent"), "SYSTEM_ERROR", "input_error", s.path("data/absent")+": it does not exist")

	task := s.runTask(t, `{"executors": [{IMAGE, "command": ["nothing"]}, {IMAGE, "command": ["true"]}]}`,
		"EXECUTOR_ERROR")
	assertEqual(t, task.exitCodes(), []int{127})

	task = s.runTask(t, `{"resources": {"ram_gb": 0.02}, "executors": [{IMAGE, "command": ["tail", "/dev/zero"]}]}`,
		"EXECUTOR_ERROR", "out_of_memory")
	assertEqual(t, task.exitCodes(), []int{137})

	s.runTask(t, `{
		"resources": {"backend_parameters": {"timeout": "1s"}},
		"executors": [{IMAGE, "command": ["true"]}, {IMAGE, "command": ["sleep", "300"], "ignore_error": true}]}`,
		"EXECUTOR_ERROR", "timeout")

	s.runTask(t, `{"inputs": [{"content": "x", "path": "/bin"}], "executors": [{IMAGE, "command": ["true"]}]}`,
		"EXECUTOR_ERROR", "the image has a folder there")

	// A task that is cancelled stores no outputs.
	id := s.createTask(t, `{
		"outputs": [{"url": "DATA/cancelled/x", "path": "/o/x"}],
		"executors": [{IMAGE, "command": ["sleep", "300"], "stdout": "/o/x"}]}`)
	s.awaitTask(t, id, "RUNNING")
	s.requestTES(t, http.MethodPost, "/"+id+":cancel", "")
	s.awaitTask(t, id, "CANCELED")
	assertEqual(t, filesIn(s.path("data/cancelled")), map[string]string{})
}

func testNativeStaging(t *testing.T, s *server) {
	writeFiles(t, s.path("data/parts"), map[string]string{"00": "first", "01": "second"})
	copies := container.Request{
		Image:   realpart.Image,
		Command: []string{"cp", "/in/k", "/out/copy"},
		Count:   2,
		Inputs:  []container.Input{{URL: s.path("data/parts/{index:02}"), Path: "/in/k"}},
		Outputs: []container.Output{{Path: "/out", URL: s.path("data/native/{index}")}},
	}
	missingOutput := container.Request{
		Image:   realpart.Image,
		Command: trueCommand,
		Outputs: []container.Output{{Path: "/out/x", URL: s.path("data/native/x")}},
	}
	submitted, err := s.Submit(t.Context(), copies, missingOutput)
	must(t, err)

	s.awaitTask(t, submitted.IDs[0].String(), "COMPLETE")
	s.awaitTask(t, submitted.IDs[1].String(), "COMPLETE")
	s.awaitTask(t, submitted.IDs[2].String(), "SYSTEM_ERROR", "output_error", "/out/x")
	assertEqual(t, filesIn(s.path("data/native")), map[string]string{"0/copy": "first", "1/copy": "second"})
}

// A redirect is followed only to a URL that storage.allow also permits.
func testWebInputs(t *testing.T, s *server, webURL string) {
	printInput := func(path string) string {
		return `{
			"inputs": [{"url": "` + webURL + path + `", "path": "/in"}],
			"executors": [{IMAGE, "command": ["cat", "/in"]}]}`
	}
	s.runTask(t, printInput("/open/a?to=/open/b"), "COMPLETE", "/open/b\n")
	s.runTask(t, printInput("/open/a?to=/closed"), "SYSTEM_ERROR", "/closed is outside storage.allow")
}

func TestATaskOutlivesItsNodeAndItsDispatcher(t *testing.T) {
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data]}")
	script := "until [ -e " + s.path("go") + " ]; do sleep 0.02; done; " +
		"echo $BERTH_ATTEMPT > out/attempt; echo > " + s.path("ran")
	id := s.createTask(t, `{
		"outputs": [{"path": "/out/attempt", "url": "DATA/attempt"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "`+script+`"]}]}`)
	s.awaitTask(t, id, "RUNNING")

	must(t, syscall.Kill(s.agentPID(), syscall.SIGKILL))
	s.awaitAttempt(1, 2)

	// The command ends while there is no dispatcher to store its output.
	_ = s.stop(syscall.SIGKILL)
	s.touch("go")
	s.awaitFile("ran", 1)
	s.start()

	task := s.awaitTask(t, id, "COMPLETE")
	assertEqual(t, task.exitCodes(), []int{0})
	assertEqual(t, filesIn(s.path("data")), map[string]string{"attempt": "2\n"})
}
