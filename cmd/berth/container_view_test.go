package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

const viewSettings = `instance_types: [{name: small, cpus: 4, memory: 4GiB, price: 0.1}]
containers: {network: none}
defaults: {memory: 64MiB}
storage: {allow: [FOLDER/data]}`

// viewFiles is what the images of these tests have, apart from BusyBox.
var viewFiles = []realpart.ImageFile{
	{Name: "etc/passwd", Mode: 0o644, Content: "root:x:0:0::/:/bin/sh\nann:x:1000:100::/home/ann:/bin/sh\n"},
	{Name: "etc/group", Mode: 0o644, Content: "root:x:0:\nusers:x:100:\nlab:x:50:ann\n"},
	{Name: "tmp/", Mode: 0o1777},
	{Name: "tmp/left", Mode: 0o644, Content: "left\n", UID: 7},
	{Name: "home/ann/", Mode: 0o700, UID: 1000, GID: 100},
	{Name: "home/ann/.rc", Mode: 0o600, Content: "rc\n", UID: 1000, GID: 100},
	{Name: "lab/", Mode: 0o2770, UID: 7, GID: 50},
	{Name: "opt/app/", Mode: 0o755},
	{Name: "opt/app/tool", Mode: 0o644, Content: "tool\n"},
	{Name: "opt/app/state", Mode: 0o644, Content: "old\n"},
	{Name: "srv/", Mode: 0o755},
	{Name: "data/run/", Mode: 0o755, UID: 7, GID: 8},
	{Name: "data/run/seed", Mode: 0o640, Content: "seed\n", UID: 7, GID: 8},
	{Name: "data/run/twin", Mode: 0o640, HardLink: "data/run/seed", UID: 7, GID: 8},
	{Name: "mnt/real/own", Mode: 0o644, Content: "own\n"},
	{Name: "link", Symlink: "mnt/real"},
	{Name: "results/all", Symlink: "../mnt/real"},
	{Name: "results/log", Symlink: "/var/run/log"},
	{Name: "run/", Mode: 0o755},
	{Name: "var/run", Symlink: "/run"},
}

// viewImages holds the names of images that differ in their volumes and their user.
type viewImages struct{ volumes, ann, stranger string }

func addViewImages(t *testing.T, engine *realpart.Engine) viewImages {
	return viewImages{
		volumes:  engine.AddImage(t, "volumes", viewFiles, "VOLUME /data/run", "VOLUME /work/cache", "VOLUME /link"),
		ann:      engine.AddImage(t, "ann", viewFiles, "USER ann", "VOLUME /data/run"),
		stranger: engine.AddImage(t, "stranger", viewFiles, "USER 2000:2001"),
	}
}

// A viewCase is a native request, with what it must print and store.
type viewCase struct {
	// inputs has the content of each input by its path. tooLargeToCopy stands for a large
	// file, and closedFolder for a folder in which only its owner may write.
	inputs map[string]string
	// readOnly is like inputs. privateFolder stands for a folder.
	readOnly map[string]string

	volumes   []string
	outputs   []string
	executors []container.Executor

	wantLog string

	// wantWarning is the start of the only warning. It is empty if there must be none.
	wantWarning string

	// wantStored has the content of each stored file by its path in the container, without the first slash.
	wantStored map[string]string
}

const (
	tooLargeToCopy = "LARGE"
	closedFolder   = "FOLDER"
)

func shellIn(image, script string) container.Executor {
	return container.Executor{Image: image, Command: []string{"sh", "-ec", "exec 2>&1; " + script}}
}

func volumeCases(images viewImages) map[string]viewCase {
	withStreams := shellIn(images.volumes, "pwd; cat seed; echo x > x.txt; echo y > y.log")
	withStreams.Workdir = "/data/run"
	withStreams.Stdout = "/data/run/out.txt"

	return map[string]viewCase{
		"volumes below outputs": {
			inputs:  map[string]string{"/data/run/in": "in\n", "/work/cache/in": "cached\n"},
			outputs: []string{"/data", "/work"},
			executors: []container.Executor{
				shellIn(images.volumes, "cd /data/run; cat in seed /work/cache/in; stat -c '%a %u:%g' . seed; "+
					"rm twin; mv in moved; mkdir dev; echo a > dev/a; echo b > /work/cache/b"),
				shellIn(realpart.Image, "cat /data/run/dev/a; echo c > /data/run/c"),
				shellIn(images.volumes, "cat /data/run/c"),
			},
			wantLog: "in\nseed\ncached\n755 7:8\n640 7:8\na\nc\n",
			wantStored: map[string]string{
				"data/run/seed": "seed\n", "data/run/moved": "in\n", "data/run/dev/a": "a\n", "data/run/c": "c\n",
				"work/cache/in": "cached\n", "work/cache/b": "b\n",
			},
		},
		"a volume over a pattern, a stream and the workdir": {
			outputs:    []string{"/data/*/*.txt"},
			executors:  []container.Executor{withStreams},
			wantLog:    "/data/run\nseed\n",
			wantStored: map[string]string{"data/run/out.txt": "/data/run\nseed\n", "data/run/x.txt": "x\n"},
		},
		"the image's links lead out of an output": {
			outputs:    []string{"/results"},
			executors:  []container.Executor{shellIn(images.volumes, "echo a > /results/all/a; echo b > /results/log")},
			wantStored: map[string]string{"results/all/own": "own\n", "results/all/a": "a\n", "results/log": "b\n"},
		},
		"a volume inside the request's, and links in the image": {
			inputs:  map[string]string{"/link/in": "in\n"},
			volumes: []string{"/data"},
			outputs: []string{"/mnt/real/a", "/link/b", "/var/run/"},
			executors: []container.Executor{
				shellIn(images.volumes, "cat /data/run/twin /link/own /mnt/real/in; echo a > /link/a; "+
					"echo b > /mnt/real/b; echo v > /data/run/v; echo c > /var/run/c"),
				shellIn(realpart.Image, "ls /data/run; cat /link/in /link/b /var/run/c"),
			},
			wantLog:    "seed\nown\nin\nv\nin\nb\nc\n",
			wantStored: map[string]string{"mnt/real/a": "a\n", "link/b": "b\n", "var/run/c": "c\n"},
		},
	}
}

// useInputs does to each of $INPUTS what only its owner can do.
const useInputs = "for f in $INPUTS; do stat -c %u:%g $f; chmod +x $f; touch -d 2001-01-01 $f; mv $f $f.2; rm $f.2; done; "

func folderCases(images viewImages) map[string]viewCase {
	return map[string]viewCase{
		"large inputs among the image's files": {
			inputs: map[string]string{"/home/ann/a": tooLargeToCopy, "/b": tooLargeToCopy},
			executors: []container.Executor{shellIn(images.ann, "INPUTS=/home/ann/a; "+useInputs+
				"chmod +x /b; stat -c '%a %u:%g' /home/ann /home/ann/.rc; cat /home/ann/.rc")},
			wantLog: "1000:100\n700 1000:100\n600 1000:100\nrc\n",
		},
		"outputs can be written in root's folders": {
			outputs: []string{"/opt/app/a", "/opt/app/state", "/opt/app/*.log", "/srv/b", "/c.txt", "/data/run/d", "/link/e"},
			executors: []container.Executor{shellIn(images.ann, "cd /opt/app; test ! -e a; echo a > t; mv t a; echo new > state; "+
				"for f in x.log /srv/b /c.txt /data/run/d /link/e; do echo x > $f; done; "+
				"rm -f tool 2>/dev/null || cat tool; stat -c %u:%g . /srv /data/run")},
			wantLog: "tool\n0:0\n0:0\n7:8\n",
			wantStored: map[string]string{
				"opt/app/a": "a\n", "opt/app/state": "new\n", "opt/app/x.log": "x\n",
				"srv/b": "x\n", "c.txt": "x\n", "data/run/d": "x\n", "link/e": "x\n",
			},
		},
	}
}

// collectionCases are about what is fetched from a container's own file system.
func collectionCases(images viewImages) map[string]viewCase {
	toStdout := shellIn(images.ann, "stat -c %A / | cut -c 9")
	toStdout.Stdout = "/stdout"

	return map[string]viewCase{
		"links lead to what the container made": {
			inputs:  map[string]string{"/opt/app/in": "in\n"},
			outputs: []string{"/out", "/srv/*/f"},
			executors: []container.Executor{shellIn(images.volumes, "mkdir -p /w/d /w/e; echo a > /w/d/a; ln -s d/a /w/b; "+
				"echo v > /data/run/v; echo more >> /opt/app/in; ln -s /w/d /w/b /data/run/v /opt/app/in /opt/app /out; "+
				"echo f > /w/e/f; ln -s /w/e /srv")},
			wantWarning: "/out/app is a link to the image's folder /opt/app",
			wantStored: map[string]string{
				"out/d/a": "a\n", "out/b": "a\n", "out/v": "v\n", "srv/e/f": "f\n",
				"out/in": "in\nmore\n", "out/app/in": "in\nmore\n",
			},
		},
		"several files among the image's": {
			inputs:  map[string]string{"/opt/app/a": "a\n", "/opt/app/b": "b\n", "/opt/app/c": "c\n", "/mnt/x.txt": ""},
			outputs: []string{"/opt/app/b", "/opt/app/d", "/opt/app/e", "/mnt/*.txt"},
			executors: []container.Executor{
				shellIn(images.stranger, "cd /opt/app; mv a d; echo 1 >> c"),
				// The large file comes first in the folder's archive, which is then abandoned.
				shellIn(images.stranger, "cd /opt/app; test ! -e a; cat c >> b; mv c e; truncate -s 13M A; mv /mnt/x.txt /mnt/y.txt"),
			},
			wantStored: map[string]string{"opt/app/b": "b\nc\n1\n", "opt/app/d": "a\n", "opt/app/e": "c\n1\n", "mnt/y.txt": ""},
		},
		"outputs directly under the root": {
			outputs:    []string{"/out", "/stdout"},
			executors:  []container.Executor{toStdout},
			wantLog:    "-\n",
			wantStored: map[string]string{"stdout": "-\n"},
		},
	}
}

// ownerCases are also run with an agent that is not root.
func ownerCases(images viewImages) map[string]viewCase {
	return map[string]viewCase{
		"inputs are the user's, and folders the image's": {
			inputs: map[string]string{"/in/a": "", "/tmp/b": "", "/home/ann/c": "", "/lab/d": "", "/opt/app/e": ""},
			executors: []container.Executor{shellIn(images.ann, "INPUTS='/in/a /tmp/b /home/ann/c /lab/d'; "+useInputs+
				"chmod +x /opt/app/e; stat -c '%a %u:%g' /tmp /tmp/left /home/ann /lab /opt/app; cat /tmp/left /home/ann/.rc")},
			wantLog: strings.Repeat("1000:100\n", 4) + "1777 0:0\n644 7:0\n700 1000:100\n2770 7:50\n755 0:0\nleft\nrc\n",
		},
		"a command that leaves root can write in an input folder": {
			inputs:    map[string]string{"/in": closedFolder, "/etc/passwd": "ann:x:1000:100::/:/bin/sh\n"},
			executors: []container.Executor{shellIn(realpart.Image, "su ann -c 'touch /in/a /in/sub/b; stat -c %u /in/sub/b'")},
			wantLog:   "1000\n",
		},
		"executors have different users": {
			inputs:  map[string]string{"/top": "top\n", "/gone": ""},
			outputs: []string{"/out"},
			executors: []container.Executor{
				shellIn(realpart.Image, "sed -i s/top/changed/ /top; rm /gone; umask 077; mkdir -p /out/a/b; echo 1 > /out/a/b/f"),
				shellIn(images.ann, "echo 2 >> /out/a/b/f; test ! -e /gone; cat /top"),
				shellIn(images.stranger, "cd /out/a/b; echo 3 >> f; stat -c '%a %u:%g' f; chmod 0 f /out/a/b /out/a"),
			},
			wantLog:    "changed\n600 2000:2001\n",
			wantStored: map[string]string{"out/a/b/f": "1\n2\n3\n"},
		},
	}
}

func TestWhatAContainerSees(t *testing.T) {
	t.Parallel()
	engine := realpart.StartEngine(t)
	images := addViewImages(t, engine)

	t.Run("the agent is root", func(t *testing.T) {
		s := startServer(t, viewSettings, "DOCKER_HOST="+engine.Host)
		writePrivateFolder(t, s.path("data/private"), 0)
		runViewCases(t, s, volumeCases(images), folderCases(images), collectionCases(images), ownerCases(images),
			readOnlyCases(images), manyReadOnlyInputs())
	})
	t.Run("the agent is not root", func(t *testing.T) {
		const id = 4242
		engine.OpenToGroup(t, id)
		// This user could not reach a PostgreSQL server that the tests share.
		s := startProgram(t, berthAsUser(t, id), "database: ''\n"+viewSettings, "DOCKER_HOST="+engine.Host)
		writePrivateFolder(t, s.path("data/private"), id)
		runViewCases(t, s, ownerCases(images), readOnlyCases(images))
	})

	assertEqual(t, append(engine.Containers(t), engine.Volumes(t)...), []string{})
}

// berthAsUser returns a program that gives the folder it starts in to a user, and runs berth as that user.
func berthAsUser(t *testing.T, id int) string {
	realpart.Need(t, "setpriv")
	program, err := exec.LookPath("berth")
	must(t, err)

	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755)) // The server's folder will be in here too.
	must(t, os.Link(program, filepath.Join(dir, "berth")))

	const script = "#!/bin/sh\nmkdir -p data; chown %[1]d . data berth.yaml\n" +
		"HOME=$PWD exec setpriv --reuid %[1]d --regid %[1]d --clear-groups %[2]s/berth \"$@\"\n"
	wrapper := filepath.Join(dir, "as-user")
	must(t, os.WriteFile(wrapper, fmt.Appendf(nil, script, id, dir), 0o755))
	return wrapper
}

func runViewCases(t *testing.T, s *server, tables ...map[string]viewCase) {
	writeFiles(t, s.path("data"), map[string]string{"large": ""})
	must(t, os.Truncate(s.path("data/large"), 65<<20))
	must(t, os.MkdirAll(s.path("data/closed/sub"), 0o755))

	// This outer subtest returns only when its parallel subtests have ended.
	t.Run("each", func(t *testing.T) {
		for _, cases := range tables {
			for name, c := range cases {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					c.run(t, s, s.path("data/"+name))
				})
			}
		}
	})

	scratchDirs, _ := filepath.Glob(s.path("state/nodes/*/agent/attempts/*/scratch"))
	assertEqual(t, scratchDirs, nil)
}

func (c viewCase) run(t *testing.T, s *server, destination string) {
	request := container.Request{Volumes: c.volumes, Executors: c.executors}
	for path, content := range c.inputs {
		input := container.Input{Path: path, Content: &content}
		if content == tooLargeToCopy {
			input = container.Input{Path: path, URL: s.path("data/large")}
		}
		if content == closedFolder {
			input = container.Input{Path: path, URL: s.path("data/closed")}
		}
		request.Inputs = append(request.Inputs, input)
	}
	for path, content := range c.readOnly {
		input := container.Input{Path: path, Content: &content, ReadOnly: new(true)}
		if content == privateFolder {
			input = container.Input{Path: path, URL: s.path("data/private"), ReadOnly: new(true)}
		}
		request.Inputs = append(request.Inputs, input)
	}
	for _, path := range c.outputs {
		output := container.Output{Path: path, URL: destination + path}
		if prefix, _, isPattern := strings.Cut(path, "/*"); isPattern {
			output = container.Output{Path: path, PathPrefix: prefix, URL: destination + prefix}
		}
		request.Outputs = append(request.Outputs, output)
	}

	submitted, err := s.Submit(t.Context(), request)
	must(t, err)
	ended, err := s.Wait(t.Context(), submitted.IDs[0], nil)
	must(t, err)

	log := s.output(ended.ID)
	warningsMatch := len(ended.Warnings) == 0
	if c.wantWarning != "" {
		warningsMatch = len(ended.Warnings) == 1 && strings.HasPrefix(ended.Warnings[0], c.wantWarning)
	}
	if ended.State != container.Complete || !warningsMatch {
		t.Fatalf("it is %s (%s) with the warnings %q, and printed %q", ended.State, ended.Outcome.Message, ended.Warnings, log)
	}
	assertEqual(t, log, c.wantLog)

	// Podman's own marker is part of /run.
	stored := filesIn(destination)
	delete(stored, "var/run/.containerenv")
	assertEqual(t, fmt.Sprint(stored), fmt.Sprint(c.wantStored))
}

func TestFoldersAreNotMadeInAdvanceForNextflow(t *testing.T) {
	t.Parallel()
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data]}")
	const task = `{
		"inputs": [{"content": "mkdir asm logs && echo a > asm/a.fa && echo b > logs/b", "path": "/work/%s"}],
		"outputs": [
			{"path": "/work/asm/*.fa", "path_prefix": "/work", "url": "DATA/%[3]d"},
			{"path": "/work/logs/b", "url": "DATA/%[3]d/b"}],
		"executors": [{IMAGE, "workdir": "/work", "command": %[2]s}]}`

	commands := []string{`["sh", ".command.run"]`, `["sh", "-c", "sh $BERTH_SCRATCH/work/.command.run 2>&1"]`}
	for i, command := range commands {
		s.runTask(t, fmt.Sprintf(task, ".command.run", command, i), "COMPLETE")
		assertEqual(t, filesIn(s.path(fmt.Sprint("data/", i))), map[string]string{"asm/a.fa": "a\n", "b": "b\n"})
	}
	s.runTask(t, fmt.Sprintf(task, "my.command.run", `["sh", "my.command.run"]`, 2), "EXECUTOR_ERROR", "File exists")
}

func TestAVolumeThatLooksLikeAMountGetsAWarning(t *testing.T) {
	t.Parallel()
	s := startServer(t, noNodes)
	const warning = `volumes[1]: "/ref:/ref:ro" is not a mount`
	volumes := []string{"/at 12:30", "/ref:/ref:ro"}

	request, err := json.Marshal(container.Request{Command: trueCommand, Volumes: volumes})
	must(t, err)
	writeFiles(t, s.dir, map[string]string{"request.json": string(request)})
	printed := s.mustRun("submit request.json")
	if !strings.Contains(printed, "warning: containers[0]."+warning) || strings.Contains(printed, "12:30") {
		t.Errorf("berth submit printed %q, want only the warning %q", printed, warning)
	}

	c, err := s.Container(t.Context(), 1)
	must(t, err)
	assertEqual(t, len(c.Warnings), 1)

	s.runTask(t, `{"volumes": ["/v", "/ref:/ref:ro", "/a:/b", "/c:ro,z"], "executors": [{IMAGE, "command": ["true"]}]}`,
		"QUEUED", warning, "volumes[2]", "volumes[3]")
}

func TestAPlainProcessCanLinkToItsFilesByAbsolutePath(t *testing.T) {
	t.Parallel()
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data]}")
	const task = `{
		"inputs": [{"content": "a", "path": "/in/a"}],
		"outputs": [{"path": "/out", "url": "DATA/out", "type": "DIRECTORY"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "ln -s $BERTH_SCRATCH/in/a $BERTH_SCRATCH/../../../attempts out"]}]}`

	s.runTask(t, task, "COMPLETE", "/out/attempts was skipped")
	assertEqual(t, filesIn(s.path("data/out")), map[string]string{"a": "a"})
}

func TestTwoFilesCannotBeStoredAtOneURL(t *testing.T) {
	t.Parallel()
	s := startServer(t, plainProcesses+"storage: {allow: [FOLDER/data]}")
	const task = `{
		"outputs": [{"path": "/a/x", "url": "DATA/x"}, {"path": "/b/x", "url": "DATA/x"}],
		"executors": [{IMAGE, "command": ["sh", "-c", "echo a > a/x; %s"]}]}`

	s.runTask(t, fmt.Sprintf(task, "ln -s ../a/x b/x"), "COMPLETE")
	s.runTask(t, fmt.Sprintf(task, "echo b > b/x"), "SYSTEM_ERROR", "output_error", "/a/x is stored there too")
}
