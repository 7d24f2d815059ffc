package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// keepAsking repeats a request, and fails the test if it ever does, until the function that it returns is called.
func keepAsking(t *testing.T, ask func() error) (stop func()) {
	asking, cancel := context.WithCancel(context.Background())
	var asker sync.WaitGroup
	asker.Go(func() {
		for asking.Err() == nil {
			if err := ask(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	return func() { cancel(); asker.Wait() }
}

func TestAReloadTakesGoodSettingsAndRefusesNoRequest(t *testing.T) {
	s := startServer(t, inPlainProcesses+"pool: {max_nodes: 1}\n")
	s.shell(3, untilGo)
	s.await(2, container.Running)
	reloads := 0
	reload := func(old, replacement string) {
		t.Helper()
		must(t, os.WriteFile(s.path("berth.yaml"), []byte(strings.Replace(read(s.path("berth.yaml")), old, replacement, 1)), 0o600))
		must(t, s.process.Process.Signal(syscall.SIGHUP))
		reloads++
		realpart.Eventually(t, func() error {
			if n := strings.Count(read(s.path("log")), "settings are"); n < reloads {
				return fmt.Errorf("%d reloads are logged", n)
			}
			return nil
		})
	}
	stop := keepAsking(t, func() error { _, err := s.Hold(t.Context(), api.Change{Owner: "nobody"}); return err })
	reload("max_nodes: 1", "max_nodes: many")
	s.awaitStatus(func(status api.Status) bool { return status.Reasons[container.MaxNodes] == 1 })
	reload("max_nodes: many}", "max_nodes: 3}\nowners: {bob: {max_cpus: 1}}")
	s.await(3, container.Running)
	reload("price: 0.1}", "price: 0.1}, {name: large, cpus: 8, memory: 8GiB}")
	stop()

	large := container.Request{Command: trivial, Resources: container.Resources{CPUs: 8 * container.CPU}}
	realpart.Eventually(t, func() error { _, err := s.Submit(t.Context(), large); return err })
	large.Owner = "bob"
	if _, err := s.Submit(t.Context(), large); err == nil || !strings.Contains(err.Error(), "owners.bob.max_cpus") {
		t.Errorf("bob's limit gives %v", err)
	}
	s.touch("go")
	s.await(4, container.Complete)
	same(t, read(s.path("started")), "1\n1\n1\n")
	same(t, strings.Count(read(s.path("log")), "the old ones stay"), 1)
}

// The test holds the socket as systemd would.
func TestARestartRefusesNoPollWhileTheSocketIsHeld(t *testing.T) {
	s := startServer(t, inPlainProcesses)
	s.shell(1, untilGo)
	s.await(1, container.Running)
	must(t, s.stop(syscall.SIGTERM))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", strings.TrimPrefix(s.url, "http://"))
	must(t, err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	must(t, err)
	defer socket.Close()
	activate := func() {
		s.process = exec.CommandContext(context.Background(), "sh", "-c", "LISTEN_PID=$$ LISTEN_FDS=1 exec berth serve --config berth.yaml")
		s.process.Dir, s.process.Env, s.process.ExtraFiles = s.dir, append(os.Environ(), s.env...), []*os.File{socket}
		must(t, s.process.Start())
		s.awaitStatus(leads)
	}
	poller := client.New(s.url, testToken)
	poller.HTTP = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}} // so that it tries nothing twice
	stop := keepAsking(t, func() error { _, err := poller.Container(t.Context(), 1); return err })
	for range 3 {
		activate()
		must(t, s.stop(syscall.SIGTERM))
	}
	activate()
	stop()
	s.touch("go")
	s.await(1, container.Complete)
	same(t, read(s.path("started")), "1\n")
}

func TestARequestOutlastsTheStreamsOfADispatcherThatStops(t *testing.T) {
	s := startServer(t, noNodes)
	send := func(method, path string, body io.Reader) (*http.Response, error) {
		req, _ := http.NewRequestWithContext(t.Context(), method, s.url+"/api/v1/"+path, body)
		req.Header = http.Header{"Authorization": {"Bearer " + testToken}, "Idempotency-Key": {"k"}, "Expect": {"100-continue"}}
		return (&http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}).RoundTrip(req)
	}
	stream, err := send(http.MethodGet, "events", nil) //nolint:bodyclose // it is closed below, which the goroutine hides from the linter
	must(t, err)
	defer stream.Body.Close()
	body, rest := io.Pipe()
	go func() {
		fmt.Fprintf(rest, `{"containers":`)
		fmt.Fprintf(rest, ` [`) // the first write is read before the server asks for the body
		_ = s.process.Process.Signal(syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, stream.Body)
		fmt.Fprintf(rest, `{"command": ["true"]}]}`)
		_ = rest.Close()
	}()
	reply, err := send(http.MethodPost, "containers", body)
	must(t, err)
	defer reply.Body.Close()
	same(t, reply.StatusCode, http.StatusCreated)
	must(t, s.process.Wait())
}

// stoppedOnASmallDisk returns a server whose state, on SQLite, is on a disk of 12 MiB.
func stoppedOnASmallDisk(t *testing.T, settings string) (s *server, disk string) {
	disk = t.TempDir()
	smallDisk(t, disk, "12m")
	s = startServer(t, settings+"database: ''")
	must(t, s.stop(syscall.SIGTERM))
	must(t, os.RemoveAll(s.path("state")))
	must(t, os.Symlink(disk, s.path("state")))
	return s, disk
}

// checkReady holds both /readyz and the warnings in the status to what is wanted.
func (s *server) checkReady(want bool) error {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+"/readyz", nil)
	must(s.t, err)
	response, err := http.DefaultClient.Do(req)
	must(s.t, err)
	must(s.t, response.Body.Close())
	status, err := s.Status(s.t.Context())
	if err == nil && ((response.StatusCode == http.StatusOK) != want || (len(status.Warnings) == 0) != want) {
		err = fmt.Errorf("/readyz gives %s, and the warnings are %v", response.Status, status.Warnings)
	}
	return err
}

func TestAFullDiskIsRefusedClearlyAndLosesNothing(t *testing.T) {
	s, disk := stoppedOnASmallDisk(t, noNodes)
	must(t, os.WriteFile(disk+"/filler", make([]byte, 8<<20), 0o600))
	s.start()
	request, stored := container.Request{Command: []string{"echo", strings.Repeat("x", 100_000)}}, 0
	_, err := s.Submit(t.Context(), request)
	for ; err == nil; _, err = s.Submit(t.Context(), request) {
		stored++
	}
	if !strings.Contains(err.Error(), "disk of the dispatcher's database is full") || stored == 0 {
		t.Fatalf("after %d: %v", stored, err)
	}
	realpart.Eventually(t, func() error {
		if _, err := s.Submit(t.Context(), request); err == nil { // a small commit may have fitted since the last
			stored++
		}
		return s.checkReady(false)
	})
	must(t, os.Remove(disk+"/filler"))
	realpart.Eventually(t, func() error { _, err := s.Submit(t.Context(), request); return err })
	realpart.Eventually(t, func() error { return s.checkReady(true) })
	_ = s.stop(syscall.SIGKILL)
	s.start()
	s.await(stored+1, container.Queued)
}

func TestOutputThatMeetsAFullDiskIsMissedAloud(t *testing.T) {
	s, disk := stoppedOnASmallDisk(t, inPlainProcesses)
	s.start()
	s.shell(1, "until [ -e go ]; do sleep 0.02; done; seq 20000")
	s.await(1, container.Running)
	if os.WriteFile(disk+"/filler", make([]byte, 12<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}
	s.touch("go")
	realpart.Eventually(t, func() error { return s.checkReady(false) })
	must(t, os.Remove(disk+"/filler"))
	s.await(1, container.Complete)
	realpart.Eventually(t, func() error { return s.checkReady(true) })
	if got := string(exchange(t, http.DefaultClient, http.MethodGet, s.url+"/api/v1/containers/c-1/logs", "Bearer "+testToken, "")); !strings.Contains(got, "bytes were dropped") {
		t.Errorf("the output is %.100q", got)
	}
}
