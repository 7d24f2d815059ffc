package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/cloud/fake"
	"github.com/berth-dispatch/berth/cloud/fake/ec2face"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/wire"
)

// awaitNodeEnd waits until a node is terminated, and returns it.
func (s *server) awaitNodeEnd(id container.NodeID) (node api.NodeDetails) {
	s.t.Helper()
	s.awaitStatus(func(api.Status) bool {
		node, _ = s.Node(s.t.Context(), id) // The node may not exist yet.
		return node.State == "terminated"
	})
	return node
}

// cannotJoin returns settings that send nodes to a server which is not the dispatcher.
func cannotJoin(t *testing.T) string {
	other := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(other.Close)
	return onEC2 + "advertise_url: " + other.URL + "\npool: {boot_timeout: 3s}"
}

func TestANodeThatRanWorkCanBeExaminedAfterItIsGone(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	s := r.startServer(onEC2 + "pool: {idle_timeout: 200ms}")
	s.submitShell(4, "true")
	s.await(4, container.Complete)
	s.awaitStatus(poolIsEmpty)

	node := s.awaitNodeEnd(1)
	assertEqual(t, node.InstanceID, "fake-000001")
	assertEqual(t, node.Image, "ami-x86")
	assertEqual(t, node.Ended.Code, "idle")
	assertContains(t, s.mustRun("version"), "berth "+node.AgentVersion+" ")
	assertEqual(t, s.awaitNodeEnd(1).Cost, node.Cost) // It has stopped growing.
	assertEqual(t, node.Ran.Attempts+s.awaitNodeEnd(2).Ran.Attempts, 4)
	assertEqual(t, len(node.Ran.Containers), node.Ran.Attempts)

	first, err := s.AllNodes(t.Context(), api.Paging{Limit: 1})
	must(t, err)
	assertEqual(t, first.Nodes, []api.Node{node.Node})
	second, err := s.AllNodes(t.Context(), api.Paging{Limit: 1, Cursor: first.NextCursor})
	must(t, err)
	assertEqual(t, second.Nodes[0].ID, 2)
	assertEqual(t, second.NextCursor, "")

	assertContains(t, s.mustRun("nodes --all"), "fake-000001", "terminated", "it was idle", " $")
	assertContains(t, s.mustRun("why n-1"), "n-1: terminated at", "launch", "ready", "gone", "Ran:", "Cost:")
	assertContains(t, s.mustRun("logs n-1"), "msg=connected node=n-1")
	assertEqual(t, len(r.Requests("GetConsoleOutput")), 0)
	s.mustFail("why n-99", "there is no node n-99")
	s.mustFail("logs n-99", "there is no node n-99")
	s.mustFail("logs --follow n-1", "only to a container")
}

func TestANodeThatNeverJoinedSaysWhyOnItsConsole(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	s := r.startServer(cannotJoin(t))
	s.submitShell(1, "true")

	assertEqual(t, s.awaitNodeEnd(1).Ended.Code, "boot_timeout")
	why := s.mustRun("why n-1")
	t.Log(why)
	assertContains(t, why, "(boot_timeout)", "fake-000001", "its console says: no connection to the dispatcher", "404")

	assertContains(t, s.mustRun("why c-1"), "advertise_url (http://127.0.0.1:")

	logs := s.mustRun("logs n-1")
	assertContains(t, logs, "+ BERTH_JOIN=[redacted]\n", "no connection to the dispatcher")
	join, err := wire.ParseJoin(r.Cloud.Machines()[0].Request.Join)
	must(t, err)
	if strings.Contains(logs, join.Secret) || strings.ContainsAny(logs, "\x1b\r") {
		t.Errorf("the logs have the secret or a control character: %q", logs)
	}

	// An operator manages nodes, but may not read what they print.
	token := strings.Fields(s.mustRun("token create --owner olga --role operator"))[0]
	s.env = append(s.env, "BERTH_TOKEN="+token)
	s.mustFail("logs n-1", "may not do this; ask an admin for one with the role admin")
	if why := s.mustRun("why n-1"); strings.Contains(why, "console") {
		t.Errorf("an operator was shown the console: %s", why)
	}
}

func TestWithoutPermissionToReadConsolesBerthSaysSoAndCarriesOn(t *testing.T) {
	t.Parallel()
	r := startRegion(t, fake.Options{})
	r.Change(func(account *ec2face.Account) {
		account.Before = func(request url.Values) error {
			if request.Get("Action") == "GetConsoleOutput" {
				return ec2face.Refusal("UnauthorizedOperation", "You are not authorized to perform this operation.")
			}
			return nil
		}
	})
	s := r.startServer(cannotJoin(t))
	s.submitShell(1, "true")

	assertContains(t, s.awaitNodeEnd(2).Evidence, "ec2:GetConsoleOutput")
	assertContains(t, s.mustRun("logs n-1"), "ec2:GetConsoleOutput")
	assertEqual(t, len(r.Requests("GetConsoleOutput")), 1)
}
