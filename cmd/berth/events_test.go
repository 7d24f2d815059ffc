package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

// stories returns the states of each container, as lines of events tell them.
func stories(t testing.TB, lines string) map[container.ID]string {
	told := map[container.ID]string{}
	for line := range strings.Lines(lines) {
		var e api.Event
		if strings.HasSuffix(line, "\n") { // the last may be under way
			must(t, json.Unmarshal([]byte(line), &e))
			told[e.ID] += string(e.State) + " "
		}
	}
	return told
}

// whole says what is wrong unless each of the containers has the story, and no other has any.
func whole(told map[container.ID]string, ids []container.ID, story string) error {
	if i := slices.IndexFunc(ids, func(id container.ID) bool { return told[id] != story }); i >= 0 || len(told) != len(ids) {
		return fmt.Errorf("it tells of %d of %d containers, and of %s %q", len(told), len(ids), ids[max(i, 0)], told[ids[max(i, 0)]])
	}
	return nil
}

func (s *server) awaitLog(name string, ids []container.ID, story string) {
	s.t.Helper()
	realpart.Eventually(s.t, func() error { return whole(stories(s.t, read(s.path(name))), ids, story) })
}

func (s *server) awaitWarnings(words ...string) {
	s.t.Helper()
	s.awaitStatus(func(status api.Status) bool {
		return len(status.Warnings) == len(words) && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(fmt.Sprint(status.Warnings), word) })
	})
}

func TestSlowLogDelaysOnlyItselfAndCatchesUp(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, twoSlots+fmt.Sprintf("database: %q\nstorage: {allow: [FOLDER]}\npool: {max_nodes: 1}", newDatabase(t)))
		must(t, syscall.Mkfifo(s.path("hung"), 0o600))
		pipe, err := os.OpenFile(s.path("hung"), os.O_RDWR, 0) // and nothing reads it yet
		must(t, err)
		defer pipe.Close()
		hung := s.submitAll(container.Request{Command: trivial, Count: 5000, Hold: true, EventLog: s.path("hung")}).IDs
		gone := s.submitAll(container.Request{Command: trivial, Count: 10, EventLog: s.path("mount/log")}).IDs
		s.awaitWarnings("hung is slow or hung", "mount/log cannot be written")

		var sound []container.ID
		for range 99 {
			sound = append(sound, s.submitAll(container.Request{Command: trivial, EventLog: "file://" + s.path("x/../sound")}).IDs...)
		}
		s.await(109, container.Complete)
		s.awaitLog("sound", sound, "queued locked running complete ")
		s.cancelAll()

		var lines strings.Builder
		for reader, n := bufio.NewReader(pipe), 0; n < 2*len(hung); n++ {
			line, err := reader.ReadString('\n')
			must(t, err)
			lines.WriteString(line)
		}
		must(t, whole(stories(t, lines.String()), hung, "pending cancelled "))
		s.awaitWarnings("mount/log")

		_ = s.stop(syscall.SIGKILL)
		must(t, os.Mkdir(s.path("mount"), 0o700))
		s.start()
		s.awaitLog("mount/log", gone, "queued locked running complete ")
		s.awaitLog("sound", sound, "queued locked running complete ")
		s.awaitWarnings()
	})
}

func TestALogIsWholeAndHasNoRepeatsThroughKills(t *testing.T) {
	s := startServer(t, noNodes+"storage: {allow: [FOLDER]}")
	var ids []container.ID
	for round := range 5 {
		ids = append(ids, s.submitAll(container.Request{Command: trivial, Count: 6000, EventLog: s.path("events")}).IDs...)
		s.awaitFile("events", len(ids)-6000+round*1200)
		_ = s.stop(syscall.SIGKILL)
		s.start()
	}
	s.awaitLog("events", ids, "queued ")
}

func TestEventsAreResumableAndASlowReaderHoldsUpNobody(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, noNodes+fmt.Sprintf("database: %q", newDatabase(t)))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/api/v1/events", nil)
		must(t, err)
		request.SetBasicAuth("", testToken)
		slow, err := http.DefaultClient.Do(request) // it never reads
		must(t, err)
		defer slow.Body.Close()
		token, err := s.CreateToken(t.Context(), api.Grant{Owner: "ann", Role: api.User})
		must(t, err)
		ann := client.New(s.url, token.Token)
		cursor, err := ann.Cursor(t.Context())
		must(t, err)

		s.submitAll(container.Request{Command: trivial, Count: 40_000})
		ids := s.submitAll(container.Request{Command: trivial, Count: 1500, Owner: "ann"}).IDs
		s.cancelAll()
		told, n := map[container.ID]string{}, 0
		for n < 2*len(ids) { // 700 at a time, and through a restart
			must(t, ann.Events(t.Context(), api.Filter{}, cursor, func(e api.Event) bool {
				cursor, told[e.ID], n = e.Cursor, told[e.ID]+string(e.State)+" ", n+1
				return n%700 != 0 && n < 2*len(ids)
			}))
			if n == 700 {
				_ = s.stop(syscall.SIGKILL)
				s.start()
			}
		}
		must(t, whole(told, ids, "queued cancelled "))
	})
}

func TestFinishedWorkIsPurgedAfterTheRetention(t *testing.T) {
	s := startServer(t, twoSlots+"retention: 300ms")
	s.submitAll(container.Request{Command: trivial, Count: 3}, container.Request{Command: trivial, Hold: true})
	realpart.Eventually(t, func() error {
		if page, err := s.Containers(t.Context(), api.Filter{}, api.Paging{}); err != nil || len(page.Containers) != 1 {
			return fmt.Errorf("%d are left (%w)", len(page.Containers), err)
		}
		return nil
	})
	s.await(0, container.Complete)
}

func TestAWaitEndsIfWhatItWaitsForIsPurgedUnseen(t *testing.T) {
	s := startServer(t, noNodes+"retention: 100ms")
	s.submitAll(container.Request{Command: trivial})
	err := s.WaitAll(t.Context(), api.Filter{}, func([]api.Container) {
		s.cancelAll()
		s.await(0, container.Cancelled)
	})
	if !strings.Contains(fmt.Sprint(err), "c-1 ended and was purged") {
		t.Errorf("got %v", err)
	}
}

func TestEachOfManyLogsGetsItsOwnEventsFromAmongAllOthers(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		s := startServer(t, noNodes+fmt.Sprintf("database: %q\nstorage: {allow: [FOLDER]}", newDatabase(t)))
		requests := make([]container.Request, 1500) // neighbours differ, so each has a row of history
		for i := range requests {
			if requests[i] = (container.Request{Command: trivial, Priority: i % 2}); i%25 == 0 {
				requests[i].EventLog = s.path(fmt.Sprint("mount/", i%750))
			}
		}
		ids := s.submitAll(requests...).IDs
		s.cancelAll()
		must(t, os.Mkdir(s.path("mount"), 0o700))
		for i := 0; i < 750; i += 25 {
			s.awaitLog(fmt.Sprint("mount/", i), []container.ID{ids[i], ids[750+i]}, "queued cancelled ")
		}
	})
}

func TestAKillLeavesNoPartOfALineInAPipe(t *testing.T) {
	s := startServer(t, noNodes+"storage: {allow: [FOLDER]}")
	must(t, syscall.Mkfifo(s.path("pipe"), 0o600))
	pipe, err := os.OpenFile(s.path("pipe"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer pipe.Close()
	s.submitAll(container.Request{Command: trivial, Count: 2000, EventLog: s.path("pipe")})
	s.awaitWarnings("slow or hung")
	_ = s.stop(syscall.SIGKILL)
	if left, err := io.ReadAll(pipe); err != nil || !strings.HasSuffix(string(left), "}\n") {
		t.Errorf("it ends with %q (%v)", left[max(0, len(left)-50):], err)
	}
	s.start()
}
