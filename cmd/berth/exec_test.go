package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// execTarget is a running container, and the server that it belongs to.
type execTarget struct {
	*testing.T
	server *server
	id     container.ID
}

// command returns berth exec for a shell script.
func (e execTarget) command(script string) *exec.Cmd {
	return e.server.command("exec", e.id.String(), "--", "sh", "-c", script)
}

// run runs berth exec with the given input and arguments.
func (e execTarget) run(input []byte, args ...string) (stdout, stderr string, status int) {
	var out, errors strings.Builder
	command := e.server.command(append([]string{"exec"}, args...)...)
	command.Stdin = bytes.NewReader(input)
	command.Stdout = &out
	command.Stderr = &errors
	_ = command.Run() // The status says more.
	return out.String(), errors.String(), command.ProcessState.ExitCode()
}

// A backgroundExec is a berth exec whose script has started.
type backgroundExec struct {
	*testing.T
	process *exec.Cmd
	log     processLog
}

func (e execTarget) start(script string) backgroundExec {
	process := e.command("echo started; " + script)
	log := startLogged(e.T, process)
	log.await("started")
	return backgroundExec{T: e.T, process: process, log: log}
}

func (b backgroundExec) expectEnd(status int, phrase string) {
	b.Helper()
	_ = b.process.Wait() // The status says more.
	assertEqual(b, b.process.ProcessState.ExitCode(), status)
	assertContains(b, b.log.text(), phrase)
}

// A sleeper is a script that sleeps for a time by which its process can be recognised.
type sleeper struct{ seconds string }

func newSleeper() sleeper { return sleeper{seconds: fmt.Sprintf("300.%d", time.Now().UnixNano())} }

func (s sleeper) String() string { return "sleep " + s.seconds }

func (s sleeper) await(t *testing.T, running bool) {
	t.Helper()
	realpart.Eventually(t, func() error {
		processes, err := ps.Processes()
		found := slices.ContainsFunc(processes, func(p *ps.Process) bool {
			args, _ := p.CmdlineSlice()
			return slices.Contains(args, s.seconds)
		})
		if found != running {
			return fmt.Errorf("%s is running: %v, want %v", s, found, running)
		}
		return err
	})
}

func TestExecInAPlainProcess(t *testing.T) {
	t.Parallel()
	testExec(t, startServer(t, plainProcesses), container.Request{Workdir: "/dev"})
}

func TestExecInAContainer(t *testing.T) {
	t.Parallel()
	engine := realpart.StartEngine(t)
	s := startServer(t, twoSlots+"containers: {network: none}", "DOCKER_HOST="+engine.Host)
	request := container.Request{Image: realpart.Image, Workdir: "/dev"}
	// With the race detector, the init and each of the three sessions that overlap take about 20MiB.
	request.Resources.Memory = 192 * container.MiB

	testExec(t, s, request, func(e execTarget, secret string) {
		// When memory runs out, the kernel must choose a session's command, and not the program that would end it.
		const printScores = `for try in $(seq 300); do grep -q 1000 /proc/$PPID/oom_score_adj || break; sleep 0.1; done
			grep -c 1000 /proc/$PPID/oom_score_adj; cat /proc/self/oom_score_adj`
		scores, _, _ := e.run(nil, e.id.String(), "--", "sh", "-c", printScores)
		assertEqual(e, scores, "0\n1000\n")

		// This must not count as the container's own lack of memory, which testExec checks.
		_, _, status := e.run(nil, e.id.String(), "--", "tail", "/dev/zero")
		assertEqual(e, status, statusOutOfMemory)

		session := e.start("sleep 300")
		assertNoFileHolds(e.T, filepath.Dir(strings.TrimPrefix(engine.Host, "unix://")), secret)
		must(e, session.process.Process.Signal(os.Interrupt))
		session.expectEnd(statusCancelled, "started")
	})
}

func assertNoFileHolds(t *testing.T, dir, text string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(readFile(path), text) {
			t.Errorf("%s holds %q", path, text)
		}
		return nil // The engine's files come and go.
	})
}

// testExec checks what must hold in both runtimes.
func testExec(t *testing.T, s *server, request container.Request, extraChecks ...func(e execTarget, secret string)) {
	secret := rand.Text()
	setSecret := s.command("secret", "set", "db")
	setSecret.Stdin = strings.NewReader(secret)
	must(t, setSecret.Run())

	main := newSleeper()
	request.Secrets = map[string]string{"PASSWORD": "db"}
	request.Executors = []container.Executor{{Image: request.Image, Command: trueCommand}, {
		Image:   request.Image,
		Workdir: request.Workdir,
		Env:     map[string]string{"STEP": "second"},
		Command: []string{"sh", "-c", `trap 'exit 7' USR1; echo $$; ` + main.String() + ` & wait`},
	}}
	request.Image = ""
	request.Workdir = ""
	e := execTarget{T: t, server: s, id: s.mustSubmit(request).IDs[0]}
	main.await(t, true)
	s.await(1, container.Running)

	testExecBasics(e, secret)
	testExecOfBadProgram(e)
	testExecOfBinaryData(e)
	testExecInTerminal(e)

	// The command has a grace period, which passes during the other checks.
	abandoned := abandonExec(e)
	for _, check := range extraChecks {
		check(e, secret)
	}
	abandoned.await(t, false)
	testExecEndsWithContainer(e)
	assertContains(t, readFile(s.path("log")), "an exec session began", `"caller":"admin"`, "no-such-program", `"status":3`)
}

func testExecBasics(e execTarget, secret string) {
	const script = `echo "$STEP $BERTH_CONTAINER_ID $PASSWORD $PWD$BERTH_INIT_SECRETS [$1]"; echo err >&2; test -t 0 || exit 3`
	stdout, stderr, status := e.run(nil, "-it", e.id.String(), "sh", "-c", script, "sh", "a \xff -t")
	assertEqual(e, stdout, fmt.Sprintf("second %s %s /dev [a \xff -t]\n", e.id, secret))
	assertEqual(e, stderr, "err\n")
	assertEqual(e, status, 3)
}

func testExecOfBadProgram(e execTarget) {
	_, stderr, status := e.run(nil, e.id.String(), "-i", "--", "no-such-program")
	assertEqual(e, status, 127)
	assertContains(e, stderr, "no-such-program: command not found")
}

// The data is many times the window. A process in the background keeps the output open.
func testExecOfBinaryData(e execTarget) {
	data := make([]byte, 4<<20)
	_, _ = rand.Read(data)

	command := e.command("cat; sleep 300 &")
	command.Stdin = bytes.NewReader(data)
	output, err := command.StdoutPipe()
	must(e, err)
	must(e, command.Start())
	got, err := io.ReadAll(output)
	must(e, err)
	must(e, command.Wait())
	if !bytes.Equal(got, data) {
		e.Errorf("%d bytes came back that differ from the %d that were sent", len(got), len(data))
	}
}

// abandonExec kills the client of a command that ignores SIGHUP and its input, and whose output nothing reads.
func abandonExec(e execTarget) sleeper {
	child := newSleeper()
	zeros, err := os.Open("/dev/zero")
	must(e, err)
	defer zeros.Close()

	command := e.command("trap '' HUP; yes & " + child.String() + "; true")
	command.Stdin = zeros
	_, err = command.StdoutPipe()
	must(e, err)
	must(e, command.Start())
	child.await(e.T, true)

	must(e, command.Process.Kill())
	_ = command.Wait() // It was killed.
	return child
}

// testExecEndsWithContainer makes the container exit by itself.
func testExecEndsWithContainer(e execTarget) {
	s := e.server
	foreground := newSleeper()
	background := newSleeper()
	session := e.start("trap '' HUP TERM; env -i " + foreground.String())

	// Nothing reads this one's output, which must not hold up the container's end.
	filled := newSleeper()
	stalled := e.command("timeout 1 cat /dev/zero; " + filled.String())
	_, err := stalled.StdoutPipe()
	must(e, err)
	must(e, stalled.Start())
	defer func() {
		_ = stalled.Process.Kill()
		_ = stalled.Wait()
	}()
	filled.await(e.T, true)

	// The default command reads a script from its input.
	_, _, status := e.run([]byte(background.String()+" >/dev/null 2>&1 &"), e.id.String())
	assertEqual(e, status, 0)
	background.await(e.T, true)

	mainPID := strings.TrimSpace(s.output(e.id))
	e.run(nil, e.id.String(), "--", "sh", "-c", "kill -USR1 "+mainPID)
	session.expectEnd(statusNotRun, "the command of "+e.id.String()+" has ended")
	foreground.await(e.T, false)
	background.await(e.T, false)

	ended, err := s.Wait(e.Context(), e.id, nil)
	must(e, err)
	assertEqual(e, ended.Outcome.Code, container.OutcomeExit)
	assertEqual(e, *ended.ExitCode, 7)
	assertEqual(e, s.output(e.id), mainPID+"\n")
	s.mustFail("exec "+e.id.String(), "is not running: it has ended (failed)")
}

// The client reaches a follower over TLS. The sessions are interrupted in each way that the leader can.
func TestExecThroughAFollower(t *testing.T) {
	t.Parallel()
	database := realpart.StartPostgres(t).NewDatabase(t)
	settings := plainProcesses + "advertise_url: https://ADDRESS\nexec: {disabled: false}\ndatabase: " + database
	leader := startServer(t, settings)
	id := leader.submitShellWith(container.Request{Owner: "ann"}, logAttemptUntilGo)[0]
	leader.await(1, container.Running)

	follower := startServer(t, settings)
	follower.awaitStatus(isFollower)
	token, err := leader.CreateToken(t.Context(), api.Grant{Owner: "ann", Role: api.User})
	must(t, err)
	asAnn := *follower
	asAnn.env = append(slices.Clone(follower.env), "BERTH_TOKEN="+token.Token,
		"BERTH_URL="+strings.Replace(follower.url, "http", "https", 1), "BERTH_CA_FILE=state/tls.crt")

	child := newSleeper()
	revoked := execTarget{T: t, server: &asAnn, id: id}.start(child.String())
	e := execTarget{T: t, server: follower, id: id}
	disabled := e.start("until [ -e reloaded ]; do sleep 0.02; done; echo survived; " + child.String())

	must(t, leader.RevokeToken(t.Context(), token.ID))
	revoked.expectEnd(statusNotRun, "has been revoked")

	reload := func(times int) {
		must(t, leader.process.Process.Signal(syscall.SIGHUP))
		realpart.Eventually(t, func() error {
			if got := strings.Count(readFile(leader.path("log")), "the settings are reloaded"); got != times {
				return fmt.Errorf("there have been %d reloads, want %d", got, times)
			}
			return nil
		})
	}
	reload(1)
	leader.touch("reloaded")
	disabled.log.await("survived")

	leader.editSettings("disabled: false", "disabled: true")
	reload(2)
	follower.mustFail("exec "+id.String(), "exec is turned off")
	disabled.expectEnd(statusNotRun, "exec is turned off")
	child.await(t, false)

	leader.editSettings("disabled: true", "disabled: false")
	reload(3)
	stopped := e.start(child.String())
	must(t, leader.stop(syscall.SIGTERM))
	stopped.expectEnd(statusNotRun, "the container is not affected")
	child.await(t, false)

	// The container is still there after the failover.
	follower.awaitStatus(isLeader)
	var output strings.Builder
	status, err := follower.Exec(t.Context(), id, client.ExecOptions{Command: []string{"cat", "started"}, Stdout: &output})
	must(t, err)
	assertEqual(t, status, 0)
	assertEqual(t, output.String(), "1\n")
}

func TestExecLosesItsNode(t *testing.T) {
	t.Parallel()
	s := startServer(t, plainProcesses)
	id := s.submitShell(1, logAttemptUntilGo)[0]
	s.await(1, container.Running)

	session := execTarget{T: t, server: s, id: id}.start("sleep 300")
	must(t, syscall.Kill(s.agentPID(), syscall.SIGKILL))
	session.expectEnd(statusNotRun, "the connection to n-1, which runs c-1, was lost")
}
