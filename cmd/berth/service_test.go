package main

// These tests cover the dispatcher as a system service: reloads, restarts and a full disk.

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// repeatInBackground repeats a request until stop is called, and fails the test if the request ever fails.
func repeatInBackground(t *testing.T, request func() error) (stop func()) {
	return runInBackground(context.Background(), func(ctx context.Context) {
		for ctx.Err() == nil {
			if err := request(); err != nil {
				t.Error(err)
				return
			}
		}
	})
}

func TestAReloadAppliesValidSettingsAndRefusesNoRequest(t *testing.T) {
	s := startServer(t, plainProcesses+"pool: {max_nodes: 1}\n")
	s.submitShell(3, logAttemptUntilGo)
	s.await(2, container.Running)

	reloads := 0
	reload := func(old, replacement string) {
		t.Helper()
		s.editSettings(old, replacement)
		must(t, s.process.Process.Signal(syscall.SIGHUP))
		reloads++
		realpart.Eventually(t, func() error {
			if logged := strings.Count(readFile(s.path("log")), "settings are"); logged < reloads {
				return fmt.Errorf("%d reloads are logged", logged)
			}
			return nil
		})
	}

	// The first reload is invalid, and the next two are valid.
	stop := repeatInBackground(t, func() error {
		_, err := s.Hold(t.Context(), api.Change{Owner: "nobody"})
		return err
	})
	reload("max_nodes: 1", "max_nodes: many")
	s.awaitStatus(func(status api.Status) bool { return status.Reasons[container.MaxNodes] == 1 })
	reload("max_nodes: many}", "max_nodes: 3}\nowners: {bob: {max_cpus: 1}}")
	s.await(3, container.Running)
	reload("price: 0.1}", "price: 0.1}, {name: large, cpus: 8, memory: 8GiB}")
	stop()

	// New submissions are checked against the new type and the new limit.
	large := container.Request{Command: trueCommand, Resources: container.Resources{CPUs: 8 * container.CPU}}
	realpart.Eventually(t, func() error {
		_, err := s.Submit(t.Context(), large)
		return err
	})
	large.Owner = "bob"
	_, err := s.Submit(t.Context(), large)
	assertContains(t, fmt.Sprint(err), "owners.bob.max_cpus")

	s.touch("go")
	s.await(4, container.Complete)
	assertEqual(t, readFile(s.path("started")), "1\n1\n1\n")
	assertEqual(t, strings.Count(readFile(s.path("log")), "the old ones stay"), 1)
}

func TestARestartRefusesNoRequestWhileSystemdHoldsTheSocket(t *testing.T) {
	s := startServer(t, plainProcesses)
	s.submitShell(1, logAttemptUntilGo)
	s.await(1, container.Running)
	must(t, s.stop(syscall.SIGTERM))

	// The test holds the socket and passes it on, as systemd would.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", strings.TrimPrefix(s.url, "http://"))
	must(t, err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	must(t, err)
	defer socket.Close()
	startWithSocket := func() {
		const script = "LISTEN_PID=$$ LISTEN_FDS=1 exec berth serve --config berth.yaml"
		s.process = exec.CommandContext(context.Background(), "sh", "-c", script)
		s.process.Dir = s.dir
		s.process.Env = append(os.Environ(), s.env...)
		s.process.ExtraFiles = []*os.File{socket}
		must(t, s.process.Start())
		s.awaitStatus(isLeader)
	}

	// Without keep-alives, the HTTP client cannot hide a failure by retrying.
	poller := client.New(s.url, testToken)
	poller.HTTP = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	stop := repeatInBackground(t, func() error {
		_, err := poller.Container(t.Context(), 1)
		return err
	})
	for range 3 {
		startWithSocket()
		must(t, s.stop(syscall.SIGTERM))
	}
	startWithSocket()
	stop()

	s.touch("go")
	s.await(1, container.Complete)
	assertEqual(t, readFile(s.path("started")), "1\n")
}

// A dispatcher that is stopping closes its streams at once, but still finishes
// a submission whose body is only half sent.
func TestShutdownClosesStreamsButFinishesRequests(t *testing.T) {
	s := startServer(t, noNodes)
	send := func(method, path string, body io.Reader) (*http.Response, error) {
		request, _ := http.NewRequestWithContext(t.Context(), method, s.url+"/api/v1/"+path, body)
		request.Header = http.Header{
			"Authorization":   {"Bearer " + testToken},
			"Idempotency-Key": {"k"},
			"Expect":          {"100-continue"},
		}
		transport := &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}
		return transport.RoundTrip(request)
	}
	stream, err := send(http.MethodGet, "events", nil) //nolint:bodyclose // The goroutine below confuses the linter.
	must(t, err)
	defer stream.Body.Close()

	body, bodyWriter := io.Pipe()
	go func() {
		// The HTTP client reads the first write early. Only the second shows that
		// the server has asked for the body.
		fmt.Fprintf(bodyWriter, `{"containers":`)
		fmt.Fprintf(bodyWriter, ` [`)

		_ = s.process.Process.Signal(syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, stream.Body)

		fmt.Fprintf(bodyWriter, `{"command": ["true"]}]}`)
		_ = bodyWriter.Close()
	}()
	reply, err := send(http.MethodPost, "containers", body)
	must(t, err)
	defer reply.Body.Close()
	assertEqual(t, reply.StatusCode, http.StatusCreated)
	must(t, s.process.Wait())
}

// newServerOnSmallDisk returns a stopped server whose SQLite state is on an empty disk of 12 MiB.
func newServerOnSmallDisk(t *testing.T, settings string) (s *server, disk string) {
	disk = t.TempDir()
	mountSmallDisk(t, disk, "12m")
	s = startServer(t, settings+"database: ''")
	must(t, s.stop(syscall.SIGTERM))
	must(t, os.RemoveAll(s.path("state")))
	must(t, os.Symlink(disk, s.path("state")))
	return s, disk
}

// checkReady returns an error unless both /readyz and the status's warnings agree with want.
func (s *server) checkReady(want bool) error {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+"/readyz", nil)
	must(s.t, err)
	response, err := http.DefaultClient.Do(request)
	must(s.t, err)
	must(s.t, response.Body.Close())
	status, err := s.Status(s.t.Context())
	if err != nil {
		return err
	}

	ready := response.StatusCode == http.StatusOK
	noWarnings := len(status.Warnings) == 0
	if ready != want || noWarnings != want {
		return fmt.Errorf("/readyz gives %s, and the warnings are %v", response.Status, status.Warnings)
	}
	return nil
}

func TestAFullDiskGivesAClearErrorAndLosesNothing(t *testing.T) {
	s, disk := newServerOnSmallDisk(t, noNodes)
	must(t, os.WriteFile(disk+"/filler", make([]byte, 8<<20), 0o600))
	s.start()

	large := container.Request{Command: []string{"echo", strings.Repeat("x", 100_000)}}
	acknowledged := 0
	submit := func() error {
		_, err := s.Submit(t.Context(), large)
		if err == nil {
			acknowledged++
		}
		return err
	}

	var err error
	for err == nil {
		err = submit()
	}
	if !strings.Contains(err.Error(), "disk of the dispatcher's database is full") || acknowledged == 0 {
		t.Fatalf("after %d submissions: %v", acknowledged, err)
	}
	realpart.Eventually(t, func() error {
		// A small commit may have fitted since the last failure, so cause another.
		_ = submit()
		return s.checkReady(false)
	})

	must(t, os.Remove(disk+"/filler"))
	realpart.Eventually(t, submit)
	realpart.Eventually(t, func() error { return s.checkReady(true) })

	_ = s.stop(syscall.SIGKILL)
	s.start()
	s.await(acknowledged, container.Queued)
}

func TestOutputLostToAFullDiskIsReported(t *testing.T) {
	s, disk := newServerOnSmallDisk(t, plainProcesses)
	s.start()
	s.submitShell(1, "until [ -e go ]; do sleep 0.02; done; seq 20000")
	s.await(1, container.Running)

	if err := os.WriteFile(disk+"/filler", make([]byte, 12<<20), 0o600); err == nil {
		t.Fatal("the disk did not fill")
	}
	s.touch("go")
	realpart.Eventually(t, func() error { return s.checkReady(false) })

	must(t, os.Remove(disk+"/filler"))
	s.await(1, container.Complete)
	realpart.Eventually(t, func() error { return s.checkReady(true) })

	logsURL := s.url + "/api/v1/containers/c-1/logs"
	output := mustRequest(t, http.DefaultClient, http.MethodGet, logsURL, "Bearer "+testToken, "")
	if !strings.Contains(string(output), "bytes were dropped") {
		t.Errorf("the output is %.100q", output)
	}
}
