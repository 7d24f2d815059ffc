package dispatcher_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/internal/protocol/execconn"
	"github.com/berth-dispatch/berth/internal/protocol/frame"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/client"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// expectExecRefusal checks that exec is refused with the given status and text.
func (s *server) expectExecRefusal(status int, text, token string, id container.ID, command ...string) {
	s.Helper()
	_, err := client.New(s.url, token).Exec(s.Context(), id, client.ExecOptions{Command: command})
	problem, ok := errors.AsType[*api.Problem](err)
	if !ok || problem.Status != status || !strings.Contains(problem.Detail, text) {
		s.Errorf("exec in %s failed with %#v, want %d %s", id, err, status, text)
	}
}

func TestExecRefusals(t *testing.T) {
	t.Parallel()
	s, driver := serveWithNodes(t)
	ann := s.token("ann", api.User)
	s.expect(201, "c-1", ann, submit, something)
	s.expect(201, "c-2", ann, submit, `{"containers": [{"command": ["true"], "after": ["c-1"]}]}`)
	agent := driver.nextAgent(s)

	s.expectExecRefusal(409, "c-1 is not running: it is still starting on n-1", ann, 1)
	s.expectExecRefusal(409, "c-2 is not running: it is waiting (dependency)", ann, 2)

	// The hello of this agent lists no capabilities.
	agent.startOwnContainer()
	s.expectExecRefusal(409, "c-1 runs on n-1, whose agent is too old for exec", ann, 1)

	s.expectExecRefusal(404, "there is no container c-1", s.token("bob", api.User), 1)
	s.expectExecRefusal(403, "the role user or admin", s.token("ann", api.Operator), 1)
	s.expectExecRefusal(400, "command: its first word is empty", ann, 1, "", "x")
	s.expectExecRefusal(400, "command: it contains a zero byte", ann, 1, "echo", "a\x00b")
	s.expectExecRefusal(431, "the command is too long", ann, 1, "echo", strings.Repeat("x", 100_000))

	const route = "GET /api/v1/containers/c-1/exec"
	s.expect(400, "takes only a WebSocket", ann, route, "")
	s.expect(400, "rows", ann, route+"?rows=65536", "", "Upgrade", "websocket")
	s.expect(403, "another site", ann, route, "", "Upgrade", "websocket", "Origin", "http://other.example")
}

func TestAnExecTicketWorksOnce(t *testing.T) {
	t.Parallel()
	s, driver := serveWithNodes(t)
	s.expect(201, "c-1", adminToken, submit, something)
	agent := driver.nextAgent(s)
	agent.startOwnContainer()

	agent.hello.Attempts = []wire.Attempt{agent.attempt}
	agent.hello.Capabilities = capability.Exec.Names()
	if !agent.connect(agent.hello) {
		t.Fatal("the agent could not connect again")
	}
	agent.writeOutput(agent.attempt, "connected")

	statuses := make(chan int)
	go func() {
		status, _ := s.admin.Exec(t.Context(), 1, client.ExecOptions{})
		statuses <- status
	}()
	ticket := agent.waitForOrder(func(o wire.Order) bool { return o.Exec != "" }).Exec
	s.expect(401, "no exec session", "", "GET "+wire.ExecPath, "", wire.TicketHeader, agent.hello.Key)

	header := http.Header{wire.TicketHeader: {ticket}}
	conn, _, err := execconn.Dial(t.Context(), http.DefaultClient, s.url+wire.ExecPath, header) //nolint:bodyclose // It has none.
	s.must(err)
	defer conn.Close()
	s.expect(401, "no exec session", "", "GET "+wire.ExecPath, "", wire.TicketHeader, ticket)

	first, err := conn.Read()
	s.must(err)
	if spec, _ := frame.ParseSpec(first); len(spec.Command) != 1 || spec.Command[0] != "sh" {
		t.Errorf("the agent was told to run %+v, want sh", spec)
	}
	s.must(conn.Write(frame.NewExit(5)))
	if status := <-statuses; status != 5 {
		t.Errorf("the status is %d, want 5", status)
	}
}
