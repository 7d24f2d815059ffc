package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// stateHistories holds the states that each container has had, each followed by a space.
type stateHistories map[container.ID]string

func (h stateHistories) add(event api.Event) {
	h[event.ID] += string(event.State) + " "
}

// check returns an error unless exactly the given containers appear, each with the wanted history.
func (h stateHistories) check(ids []container.ID, want string) error {
	for _, id := range ids {
		if h[id] != want {
			return fmt.Errorf("the states of %s are %q, want %q", id, h[id], want)
		}
	}
	if len(h) != len(ids) {
		return fmt.Errorf("there are events for %d containers, want %d", len(h), len(ids))
	}
	return nil
}

func parseEventLog(t testing.TB, log string) stateHistories {
	histories := stateHistories{}
	for line := range strings.Lines(log) {
		if !strings.HasSuffix(line, "\n") {
			break // The last line is still being written.
		}
		var event api.Event
		must(t, json.Unmarshal([]byte(line), &event))
		histories.add(event)
	}
	return histories
}

func (s *server) awaitEventLog(name string, ids []container.ID, wantHistory string) {
	s.t.Helper()
	realpart.Eventually(s.t, func() error {
		return parseEventLog(s.t, readFile(s.path(name))).check(ids, wantHistory)
	})
}

// awaitWarnings waits until the status has one warning for each phrase, and no others.
func (s *server) awaitWarnings(phrases ...string) {
	s.t.Helper()
	s.awaitStatus(func(status api.Status) bool {
		for _, phrase := range phrases {
			if !strings.Contains(fmt.Sprint(status.Warnings), phrase) {
				return false
			}
		}
		return len(status.Warnings) == len(phrases)
	})
}

// There are three event logs: a pipe that nobody reads, a file in a directory
// that does not exist, and a healthy file. The first two must not delay the
// third, and must lose nothing once they work.
func TestSlowLogDelaysOnlyItselfAndCatchesUp(t *testing.T) {
	const ranToCompletion = "queued locked running complete "
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, twoSlots+fmt.Sprintf(`database: %q
storage: {allow: [FOLDER]}
pool: {max_nodes: 1}`, newDatabase(t)))
		must(t, syscall.Mkfifo(s.path("hung"), 0o600))
		pipe, err := os.OpenFile(s.path("hung"), os.O_RDWR, 0)
		must(t, err)
		defer pipe.Close()

		hung := s.mustSubmit(container.Request{Command: trueCommand, Count: 5000, Hold: true, EventLog: s.path("hung")}).IDs
		unmounted := s.mustSubmit(container.Request{Command: trueCommand, Count: 10, EventLog: s.path("mount/log")}).IDs
		s.awaitWarnings("hung is slow or hung", "mount/log cannot be written")

		var healthy []container.ID
		for range 99 {
			request := container.Request{Command: trueCommand, EventLog: "file://" + s.path("x/../healthy")}
			healthy = append(healthy, s.mustSubmit(request).IDs...)
		}
		s.await(109, container.Complete)
		s.awaitEventLog("healthy", healthy, ranToCompletion)
		s.cancelAll()

		var fromPipe strings.Builder
		reader := bufio.NewReader(pipe)
		for range 2 * len(hung) {
			line, err := reader.ReadString('\n')
			must(t, err)
			fromPipe.WriteString(line)
		}
		must(t, parseEventLog(t, fromPipe.String()).check(hung, "pending cancelled "))
		s.awaitWarnings("mount/log")

		_ = s.stop(syscall.SIGKILL)
		must(t, os.Mkdir(s.path("mount"), 0o700))
		s.start()
		s.awaitEventLog("mount/log", unmounted, ranToCompletion)
		s.awaitEventLog("healthy", healthy, ranToCompletion)
		s.awaitWarnings()
	})
}

func TestALogIsWholeAndHasNoRepeatsThroughKills(t *testing.T) {
	const rounds = 5
	const perRound = 6000
	s := startServer(t, noNodes+"storage: {allow: [FOLDER]}")

	var ids []container.ID
	for round := range rounds {
		// Each round kills the dispatcher when it has written more of that round's events.
		killAtLine := len(ids) + round*perRound/rounds
		request := container.Request{Command: trueCommand, Count: perRound, EventLog: s.path("events")}
		ids = append(ids, s.mustSubmit(request).IDs...)
		s.awaitFile("events", killAtLine)
		_ = s.stop(syscall.SIGKILL)
		s.start()
	}
	s.awaitEventLog("events", ids, "queued ")
}

func TestEventsAreResumableAndASlowReaderHoldsUpNobody(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, noNodes+fmt.Sprintf("database: %q", newDatabase(t)))

		// This client opens the stream of events and never reads it.
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/api/v1/events", nil)
		must(t, err)
		request.SetBasicAuth("", testToken)
		unread, err := http.DefaultClient.Do(request)
		must(t, err)
		defer unread.Body.Close()

		token, err := s.CreateToken(t.Context(), api.Grant{Owner: "ann", Role: api.User})
		must(t, err)
		ann := client.New(s.url, token.Token)
		cursor, err := ann.Cursor(t.Context())
		must(t, err)

		s.mustSubmit(container.Request{Command: trueCommand, Count: 40_000})
		ids := s.mustSubmit(container.Request{Command: trueCommand, Count: 1500, Owner: "ann"}).IDs
		s.cancelAll()

		// Ann reads her events in batches, and the dispatcher restarts after the first.
		const batchSize = 700
		histories := stateHistories{}
		total := 2 * len(ids)
		for received := 0; received < total; {
			must(t, ann.Events(t.Context(), api.Filter{}, cursor, func(event api.Event) bool {
				cursor = event.Cursor
				histories.add(event)
				received++
				return received%batchSize != 0 && received < total
			}))
			if received == batchSize {
				_ = s.stop(syscall.SIGKILL)
				s.start()
			}
		}
		must(t, histories.check(ids, "queued cancelled "))
	})
}

func TestFinishedWorkIsPurgedAfterTheRetention(t *testing.T) {
	s := startServer(t, twoSlots+"retention: 300ms")
	s.mustSubmit(
		container.Request{Command: trueCommand, Count: 3},
		container.Request{Command: trueCommand, Hold: true},
	)

	realpart.Eventually(t, func() error {
		page, err := s.Containers(t.Context(), api.Filter{}, api.Paging{})
		if err != nil || len(page.Containers) != 1 {
			return fmt.Errorf("%d containers are left (%w), want only the held one", len(page.Containers), err)
		}
		return nil
	})
	s.await(0, container.Complete)
}

func TestAWaitEndsIfItsContainerIsPurgedFirst(t *testing.T) {
	s := startServer(t, noNodes+"retention: 100ms")
	s.mustSubmit(container.Request{Command: trueCommand})

	// The callback blocks the wait until the container has been cancelled and purged.
	err := s.WaitAll(t.Context(), api.Filter{}, func([]api.Container) {
		s.cancelAll()
		s.await(0, container.Cancelled)
	})
	assertContains(t, fmt.Sprint(err), "c-1 ended and was purged")
}

func TestEachOfManyLogsGetsOnlyItsOwnEvents(t *testing.T) {
	// Every 25th container has a log, which it shares with the container 750 later.
	const half = 750
	const logEvery = 25
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, noNodes+fmt.Sprintf("database: %q\nstorage: {allow: [FOLDER]}", newDatabase(t)))
		requests := make([]container.Request, 2*half)
		for i := range requests {
			// Neighbours have different priorities, so that they share no row of history.
			requests[i] = container.Request{Command: trueCommand, Priority: i % 2}
			if i%logEvery == 0 {
				requests[i].EventLog = s.path(fmt.Sprint("mount/", i%half))
			}
		}
		ids := s.mustSubmit(requests...).IDs
		s.cancelAll()

		must(t, os.Mkdir(s.path("mount"), 0o700))
		for i := 0; i < half; i += logEvery {
			s.awaitEventLog(fmt.Sprint("mount/", i), []container.ID{ids[i], ids[half+i]}, "queued cancelled ")
		}
	})
}

func TestAKillLeavesNoPartOfALineInAPipe(t *testing.T) {
	s := startServer(t, noNodes+"storage: {allow: [FOLDER]}")
	must(t, syscall.Mkfifo(s.path("pipe"), 0o600))
	pipe, err := os.OpenFile(s.path("pipe"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer pipe.Close()

	s.mustSubmit(container.Request{Command: trueCommand, Count: 2000, EventLog: s.path("pipe")})
	s.awaitWarnings("slow or hung")
	_ = s.stop(syscall.SIGKILL)

	content, err := io.ReadAll(pipe)
	if err != nil || !strings.HasSuffix(string(content), "}\n") {
		t.Errorf("the pipe's content ends with %q (%v)", content[max(0, len(content)-50):], err)
	}
	s.start()
}
