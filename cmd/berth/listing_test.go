package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
)

func TestLongListsAreStreamed(t *testing.T) {
	t.Parallel()
	const count = 2*pageSize + 1
	s := startServer(t, noNodes)
	s.mustSubmit(
		container.Request{Command: trueCommand, Count: count - 1, Name: "é <&>"},
		container.Request{Command: trueCommand, Name: "a-much-longer-name", Owner: "genomics", Hold: true},
	)

	t.Run("columns stay aligned", func(t *testing.T) {
		lines := strings.Split(strings.TrimSpace(s.mustRun("ps")), "\n")
		assertEqual(t, len(lines), 1+count)
		detail := strings.Index(lines[0], "DETAIL")
		for i, line := range lines[1:] {
			text := string([]rune(line)[detail:])
			isAligned := strings.HasPrefix(text, "max_nodes: ") || strings.HasPrefix(text, "held: ")
			if !isAligned || !strings.HasPrefix(line, fmt.Sprintf("c-%d ", i+1)) {
				t.Fatalf("row %d is out of place:\n%s\n%s", i+1, lines[0], line)
			}
		}
	})

	t.Run("JSON is one document", func(t *testing.T) {
		for args, length := range map[string]int{"--limit 2001": 2001, "--owner genomics": 1, "--owner nobody": 0} {
			got := s.mustRun("ps --json " + args)
			var list api.Containers
			must(t, json.Unmarshal([]byte(got), &list))
			assertEqual(t, len(list.Containers), length)
			assertEqual(t, list.NextCursor != "", length == 2001)

			var want strings.Builder
			must(t, printJSON(&output{stdout: &want}, list))
			assertEqual(t, got, want.String())
		}
	})

	t.Run("an older dispatcher is asked for everything", func(t *testing.T) {
		proxy := s.startProxy(t, func(req *http.Request) {
			// The real dispatcher refuses a malformed value just as an older one refuses the name.
			req.URL.RawQuery = strings.Replace(req.URL.RawQuery, "brief=true", "brief=unknown", 1)
		})
		page, err := client.New(proxy.URL, testToken).Brief().Containers(t.Context(), api.Filter{}, api.Paging{Limit: 1})
		must(t, err)
		assertEqual(t, page.Containers[0].Command, trueCommand)
	})

	t.Run("IDs are fetched without their requests", func(t *testing.T) {
		proxy := s.startProxy(t, func(req *http.Request) {
			if req.URL.Query().Get("brief") != "true" {
				t.Errorf("ps asked for %s", req.URL)
			}
		})
		command := s.command("ps", "c-2", "c-1")
		command.Env = append(command.Env, "BERTH_URL="+proxy.URL)
		table, err := command.Output()
		must(t, err)
		assertContains(t, string(table), "c-2 ")
		assertContains(t, s.mustRun("ps --json c-1"), `"command"`)
	})

	t.Run("a closed pipe ends it quietly", s.testPsIntoHead)
	t.Run("a list that is cut short fails", s.testPsCutShort)
}

// startProxy starts a proxy to the dispatcher that passes each request to a function first.
func (s *server) startProxy(t *testing.T, intercept func(*http.Request)) *httptest.Server {
	target, err := url.Parse(s.url)
	must(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(req *httputil.ProxyRequest) {
		req.SetURL(target)
		intercept(req.Out)
	}})
	t.Cleanup(proxy.Close)
	return proxy
}

func (s *server) testPsIntoHead(t *testing.T) {
	var stderr strings.Builder
	command := s.command("ps")
	command.Stderr = &stderr
	stdout, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, errors.Join(err, stdout.Close()))

	_ = command.Wait() // It is expected to fail.
	assertEqual(t, command.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGPIPE)
	assertEqual(t, stderr.String(), "")
}

// The second page fails, and only once the first has been printed.
func (s *server) testPsCutShort(t *testing.T) {
	for _, args := range [][]string{{"ps"}, {"ps", "--json"}} {
		printing, markPrinting := context.WithCancel(t.Context())
		proxy := s.startProxy(t, func(req *http.Request) {
			if req.URL.Query().Has("cursor") {
				<-printing.Done()
				panic(http.ErrAbortHandler)
			}
		})
		var stderr strings.Builder
		command := s.command(args...)
		command.Env = append(command.Env, "BERTH_URL="+proxy.URL)
		command.Stderr = &stderr
		stdout, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start())

		reader := bufio.NewReader(stdout)
		_, err = reader.Peek(1)
		markPrinting()
		must(t, err)
		text, err := io.ReadAll(reader)
		must(t, err)
		_ = command.Wait() // It is expected to fail.

		assertEqual(t, command.ProcessState.ExitCode(), statusFailed)
		assertContains(t, stderr.String(), "the list was cut short after 2000 items")
		assertEqual(t, strings.Contains(string(text), "c-2000"), true)
		assertEqual(t, json.Valid(text), false)
	}
}

func TestEveryReaderFollowsShortPagesOfLargeRequests(t *testing.T) {
	t.Parallel()
	const count = 100
	s := startServer(t, noNodes)
	command := []string{"echo", strings.Repeat("x", 100_000)}
	ids := s.mustSubmit(container.Request{Command: command, Count: count}).IDs
	s.cancelAll()

	page, err := s.Containers(t.Context(), api.Filter{}, api.Paging{Limit: 10_000})
	must(t, err)
	if len(page.Containers) == count || page.NextCursor == "" {
		t.Fatalf("the first page has %d containers, and the cursor %q", len(page.Containers), page.NextCursor)
	}
	brief, err := s.Brief().Containers(t.Context(), api.Filter{}, api.Paging{})
	must(t, err)
	assertEqual(t, len(brief.Containers), count)
	assertEqual(t, brief.Containers[0].Command, nil)

	var seen []container.ID
	must(t, s.WaitAll(t.Context(), api.Filter{}, func(page []api.Container) {
		for _, c := range page {
			seen = append(seen, c.ID)
			assertEqual(t, slices.Equal(c.Command, command), true)
		}
	}))
	assertEqual(t, seen, ids)
	s.mustFail("wait --all", "0 complete, 0 failed, 100 cancelled")

	var tasks struct {
		Tasks []struct{ ID container.ID }
		Token string `json:"next_page_token"`
	}
	seen = nil
	for pages := 0; pages == 0 || tasks.Token != ""; pages++ {
		address := s.url + "/v1/tasks?view=BASIC&page_token=" + tasks.Token
		tasks.Token = ""
		must(t, json.Unmarshal(mustRequest(t, http.DefaultClient, http.MethodGet, address, "Bearer "+testToken, ""), &tasks))
		if len(tasks.Tasks) == count {
			t.Fatal("every task is on one page")
		}
		for _, task := range tasks.Tasks {
			seen = append(seen, task.ID)
		}
	}
	assertEqual(t, seen, ids)
}

func TestLiveStreamsGetExactlyTheStoredEvents(t *testing.T) {
	t.Parallel()
	t.Run("on the leader", func(t *testing.T) { testLiveStreams(t, startServer(t, noNodes)) })
	t.Run("on a follower", func(t *testing.T) {
		settings := noNodes + "database: " + realpart.StartPostgres(t).NewDatabase(t)
		startServer(t, settings).awaitStatus(isLeader)
		follower := startServer(t, settings)
		follower.awaitStatus(isFollower)
		testLiveStreams(t, follower)
	})
}

// Streams with many filters follow a dispatcher while it works, and keep
// reconnecting. Each must get what a later read from the beginning gets.
func testLiveStreams(t *testing.T, s *server) {
	const rounds = 30
	filters := []api.Filter{
		{}, {Owner: "owner-1"}, {Group: 7}, {First: 20, Last: 31},
		{Labels: map[string]string{"run": "2"}}, {Owner: "owner-0", Labels: map[string]string{"run": "4"}},
	}
	matchCounts := []int{3 * rounds, 3 * rounds / 2, 3, 12, 3 * rounds / 5, 3 * rounds / 10}
	read := func(i, perConnection int) (cursors []string, err error) {
		cursor := "0"
		total := 2 * matchCounts[i] // each container is queued and then cancelled
		for len(cursors) < total && err == nil {
			err = s.Events(t.Context(), filters[i], cursor, func(event api.Event) bool {
				cursor = event.Cursor
				cursors = append(cursors, cursor)
				return len(cursors)%perConnection != 0 && len(cursors) < total
			})
		}
		return cursors, err
	}

	live := make([][]string, len(filters))
	errs := make([]error, len(filters))
	var readers sync.WaitGroup
	for i := range filters {
		readers.Go(func() { live[i], errs[i] = read(i, 25) })
	}
	for round := range rounds {
		submitted := s.mustSubmit(container.Request{
			Command: trueCommand,
			Count:   3,
			Owner:   fmt.Sprint("owner-", round%2),
			Labels:  map[string]string{"run": fmt.Sprint(round % 5)},
		})
		_, err := s.Cancel(t.Context(), api.Change{IDs: submitted.IDs})
		must(t, err)
	}
	readers.Wait()
	must(t, errors.Join(errs...))

	for i := range filters {
		stored, err := read(i, 1000)
		must(t, err)
		assertEqual(t, live[i], stored)
	}
}
