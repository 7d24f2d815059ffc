package store

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/worker"
)

func TestANodesLogsLastAsLongAsTheNode(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { testNodeLogs(t, newTestDB(t, "")) })
	t.Run("postgres", func(t *testing.T) { testNodeLogs(t, newTestDB(t, realpart.StartPostgres(t).NewDatabase(t))) })
}

func testNodeLogs(t *testing.T, db *testDB) {
	db.openAndLead()
	longAgo := time.Now().Add(-time.Hour)
	var changes model.Changes
	changes.Nodes = []worker.Record{
		{ID: 1, Instance: "i-1", State: worker.Terminated, Created: longAgo, Since: longAgo},
		{ID: 2, Instance: "i-2", State: worker.Busy, Created: longAgo, Since: longAgo},
	}
	changes.Consoles = []model.Console{
		{Node: 1, Output: "gone"},
		{Node: 2, Problem: "empty at first"},
		{Node: 2, Output: "slow"},
		{Node: 2, Problem: "a later failure must not erase the output"},
	}
	db.commit(changes)
	db.must(db.SaveAgentLog(t.Context(), 1, longAgo, "old"))
	db.must(db.SaveAgentLog(t.Context(), 2, longAgo, "quiet"))

	db.must(db.Prune(t.Context(), longAgo.Add(time.Minute)))

	logs, err := db.NodeLogs(t.Context(), 2)
	db.must(err)
	expectEqual(t, logs, model.NodeLogs{Agent: "quiet", Console: model.Console{Node: 2, Output: "slow"}})
	withConsole, err := queryAll[container.NodeID](t.Context(), db.state.reader, `SELECT node_id FROM consoles`)
	db.must(err)
	expectEqual(t, withConsole, []container.NodeID{2})
	withLog, err := queryAll[container.NodeID](t.Context(), db.output.reader, `SELECT node_id FROM agent_logs`)
	db.must(err)
	expectEqual(t, withLog, []container.NodeID{2})
}
