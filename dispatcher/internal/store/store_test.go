package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/lib/realpart"
	"github.com/berth-dispatch/berth/lib/wire"
	"github.com/berth-dispatch/berth/worker"
)

var (
	epoch = time.Unix(1e9, 0).UTC()
	size  = container.Resources{CPUs: 1500, Memory: 5*container.GiB + 1, Disk: 1 << 42, GPUs: 1}
)

// A fixture is one database, which a test may open more than once.
type fixture struct {
	*testing.T
	*Store
	url, dir    string
	newDatabase func(testing.TB) string // of the same kind
}

func TestQueue(t *testing.T) {
	realpart.OnEachDatabase(t, func(t *testing.T, newDatabase func(testing.TB) string) {
		for name, test := range map[string]func(*fixture){
			"what is committed is loaded":                committedIsLoaded,
			"a commit is all or nothing":                 allOrNothing,
			"a later term fences an earlier":             fencing,
			"listings filter and page":                   listings,
			"any filter lists what a scan would":         anyFilter,
			"each has its last status":                   lastStatusWins,
			"what is partly purged is listed":            partlyPurged,
			"history is found across blocks":             historyAcrossBlocks,
			"text from outside is stored whatever it is": hostileText,
			"output keeps its end, once":                 outputKeepsItsEnd,
			"tokens are hashed and revocable":            tokens,
			"a newer schema is refused":                  newerSchema,
		} {
			t.Run(name, func(t *testing.T) {
				f := &fixture{T: t, url: newDatabase(t), newDatabase: newDatabase, dir: filepath.Join(t.TempDir(), "odd ?#% name")}
				f.must(os.Mkdir(f.dir, 0o700))
				f.reopen()
				test(f)
			})
		}
	})
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) reopen() {
	store, err := Open(f.Context(), f.url, f.dir)
	f.must(err)
	f.Cleanup(func() { f.must(store.Close()) })
	f.must(store.Lead(f.Context(), epoch))
	f.Store = store
}

func (f *fixture) commit(changes model.Changes) {
	f.Helper()
	changes.At = f.cluster.LastStep.time().Add(time.Hour)
	if changes.At.Before(epoch) {
		changes.At = epoch
	}
	f.must(f.Commit(f.Context(), &changes))
}

func same[T any](f *fixture, got, want T) {
	f.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(worker.Launch{})); diff != "" {
		f.Errorf("(-want +got)\n%s", diff)
	}
}

// submission makes group n, of class n, for an owner.
func submission(n int, first container.ID, count int, owner string, labels map[string]string) model.Changes {
	r := &container.Request{Owner: owner, Command: []string{"true"}, Resources: size, MaxAttempts: 3, Labels: labels, FirstIndex: 10}
	return model.Changes{
		Classes: []model.Class{{ID: model.ClassID(n), ClassKey: model.ClassKey{Owner: owner, Priority: -n, Needs: container.Needs{Resources: size, Arch: container.ARM64, Spot: true}}}},
		Groups: []model.Group{{StoredGroup: model.StoredGroup{Span: model.Span{Group: container.GroupID(n), First: first, Count: count}}, Request: r,
			Status: model.Status{State: container.Queued, Class: model.ClassID(n)}}},
	}
}

func committedIsLoaded(f *fixture) {
	changes := submission(1, 1, 5, "ann", nil)
	running := model.Transition{First: 2, Last: 2, Status: model.Status{State: container.Running, Class: 1, Node: 1, Attempts: 2, Faults: 1, Cancelling: true, Started: epoch}}
	changes.Transitions = []model.Transition{{First: 1, Last: 1, Status: model.Status{State: container.Complete, Class: 1, ExitCode: new(0)}}, running}
	waits := model.Waits{Class: 1, At: epoch, Ranges: []model.ReasonRange{{Reason: container.Reason{Code: "a", Message: "b"}}, {From: 5, Reason: container.Reason{Code: "c"}}}}
	changes.Waits = []model.Waits{{Class: 1, At: epoch.Add(-1), Ranges: waits.Ranges[:1]}, waits}
	offering := cloud.Offering{Type: "t", Zone: "z", Spot: true, Family: "f", Arch: container.ARM64, Size: size, Price: 0.0416}
	node := worker.Record{ID: 1, Launch: 1, Instance: "i", Offering: offering, State: worker.Draining, Held: true, Size: size, KeyHash: "k",
		Cause: worker.Cause{Code: "c", Message: "m"}, Created: epoch, Joined: epoch.Add(1), Since: epoch.Add(2)}
	changes.Nodes = []worker.Record{node, {ID: 2, State: worker.Terminated}, {ID: 3, State: worker.Launching}}
	changes.Launches = []worker.Launch{{Request: cloud.LaunchRequest{Token: "t", Offering: offering, Count: 3, Join: "j", Tags: cloud.Tags{Launch: 1}}, Secret: "s", Created: epoch}}
	changes.ReportedSizes = []model.ReportedSize{{Type: "t", Nominal: size, Real: size.Plus(1, size)}}
	f.commit(changes)
	f.commit(model.Changes{Changes: worker.Changes{Dropped: []container.NodeID{3}}})

	identity := f.cluster.Identity
	f.reopen()
	got, err := f.Load(f.Context())
	f.must(err)
	same(f, got, model.Stored{Term: 2, LastStep: epoch.Add(time.Hour), LastContainer: 5, LastGroup: 1, LastClass: 1,
		Pool:    worker.Stored{Identity: identity, Nodes: []worker.Record{node}, Launches: changes.Launches, LastNode: 3, LastLaunch: 1},
		Classes: changes.Classes, Waits: []model.Waits{waits}, ReportedSizes: changes.ReportedSizes,
		Groups:         []model.StoredGroup{{Span: changes.Groups[0].Span, MaxAttempts: 3}},
		Containers:     []model.Transition{running, {First: 3, Last: 5, Status: changes.Groups[0].Status}},
		WaitingPeriods: []model.WaitingPeriod{{First: 1, Last: 5, Since: epoch}},
		Ended:          map[container.State]int{container.Complete: 1, container.Failed: 0, container.Cancelled: 0}})

	nodes, err := f.Nodes(f.Context())
	f.must(err)
	same(f, nodes[0].Used, size)
	for id, want := range map[container.ID]container.ReasonCode{2: "", 4: "a", 5: "c"} {
		found, err := f.Container(f.Context(), id)
		f.must(err)
		same(f, found.Reason.Code, want)
		same(f, found.Index, 9+int(id))
	}
}

func allOrNothing(f *fixture) {
	changes := submission(1, 1, 5, "ann", nil)
	changes.Receipts = []model.Receipt{{Key: "twice"}, {Key: "twice"}}
	if f.Commit(f.Context(), &changes) == nil {
		f.Fatal("a commit that breaks a constraint succeeded")
	}
	_, err := f.Container(f.Context(), 1)
	same(f, errors.Is(err, ErrNotFound), true)
	same(f, f.Commits(), 0)
	f.commit(submission(1, 1, 5, "ann", nil))
}

func fencing(f *fixture) {
	old := f.Store
	f.reopen()
	f.commit(submission(1, 1, 5, "ann", nil))
	for _, changes := range []model.Changes{submission(1, 1, 5, "bob", nil), submission(2, 6, 5, "bob", nil)} {
		same(f, errors.Is(old.Commit(f.Context(), &changes), ErrDeposed), true)
	}
	_, err := old.Load(f.Context())
	same(f, errors.Is(err, ErrDeposed), true)
	found, err := f.Containers(f.Context(), api.Filter{Owner: "bob"}, 0, 10)
	f.must(err)
	same(f, len(found), 0)
}

func listings(f *fixture) {
	const odd = `o'neil"; -- ? $1 %`
	f.commit(submission(1, 1, 3, "ann", map[string]string{"run": "1", odd: odd}))
	f.commit(submission(2, 4, 2, odd, map[string]string{"run": "1"}))
	f.commit(model.Changes{Transitions: []model.Transition{{First: 3, Last: 3, Status: model.Status{State: container.Failed, Class: 1, Ended: epoch}}}})
	for _, test := range []struct {
		filter api.Filter
		after  container.ID
		want   string
	}{
		{api.Filter{}, 0, "c-1 c-2 c-3 c-4"},
		{api.Filter{}, 4, "c-5"},
		{api.Filter{Owner: odd}, 0, "c-4 c-5"},
		{api.Filter{Group: 1}, 1, "c-2 c-3"},
		{api.Filter{Group: 9}, 0, ""},
		{api.Filter{States: []container.State{container.Failed, container.Running}}, 0, "c-3"},
		{api.Filter{Labels: map[string]string{"run": "1", odd: odd}, States: []container.State{container.Queued}}, 0, "c-1 c-2"},
		{api.Filter{EndedSince: epoch.Add(1)}, 0, "c-1 c-2 c-4 c-5"},
	} {
		found, err := f.Containers(f.Context(), test.filter, test.after, 4)
		f.must(err)
		var ids []string
		for _, c := range found {
			ids = append(ids, c.ID.String())
		}
		same(f, strings.Join(ids, " "), test.want)
	}

	for _, action := range []string{"a", "b", "c", "d"} {
		f.commit(model.Changes{Decisions: []model.Decision{{Action: action}}})
	}
	between := api.DecisionFilter{Since: epoch.Add(4 * time.Hour), Until: epoch.Add(6 * time.Hour)}
	first, cursor, _, err := f.Decisions(f.Context(), between, 0, 1)
	f.must(err)
	second, _, more, err := f.Decisions(f.Context(), between, cursor, 1)
	f.must(err)
	same(f, fmt.Sprint(first[0].Action, second[0].Action, more), "bcfalse")
}

func anyFilter(f *fixture) {
	random, first := rand.New(rand.NewPCG(1, 0)), container.ID(1)
	word := func(words string) string { all := strings.Fields(words); return all[random.IntN(len(all))] }
	var changes model.Changes
	for n := 1; n <= 900; n++ {
		count := []int{1, 1, 1, 2, 9}[random.IntN(5)]
		more := submission(n, first, count, word("ann ann ann bob"), map[string]string{"a": word("1 1 2"), "b": fmt.Sprint(n / 400), fmt.Sprint("c", n%30): ""})
		more.Groups[0].Request.Name = fmt.Sprint("é", n%20)
		changes.Classes, changes.Groups = append(changes.Classes, more.Classes...), append(changes.Groups, more.Groups...)
		changes.Transitions = append(changes.Transitions, model.Transition{First: first, Last: first,
			Status: model.Status{State: container.State(word("queued locked locked locked pending")), Class: model.ClassID(n)}})
		first += container.ID(count)
	}
	f.commit(changes)
	everything, err := f.Containers(f.Context(), api.Filter{}, 0, 10_000)
	f.must(err)
	same(f, len(everything), int(first)-1)
	for range 100 {
		filter, after, limit := api.Filter{Owner: word("ann bob bob"), Last: container.ID(random.IntN(4000))}, container.ID(random.IntN(300)), 1+random.IntN(600)
		filter.Labels = []map[string]string{nil, {"a": "2"}, {"a": "1", "b": "2"}}[random.IntN(3)]
		filter.States = []container.State{container.Pending, container.Queued, container.Locked}[:random.IntN(4)]
		filter.LabelNames, filter.NamePrefix = [][]string{nil, {"c7"}}[random.IntN(2)], []string{"", "é", "é17"}[random.IntN(3)]
		var got, want []container.ID
		for _, c := range everything[after:] {
			_, rare := c.Labels["c7"]
			if (rare || filter.LabelNames == nil) && strings.HasPrefix(c.Name, filter.NamePrefix) &&
				c.ID <= filter.Last && c.Owner == filter.Owner && (len(filter.States) == 0 || slices.Contains(filter.States, c.State)) && len(want) < limit &&
				!slices.ContainsFunc(slices.Collect(maps.Keys(filter.Labels)), func(name string) bool { return c.Labels[name] != filter.Labels[name] }) {
				want = append(want, c.ID)
			}
		}
		found, err := f.Containers(f.Context(), filter, after, limit)
		f.must(err)
		for _, c := range found {
			got = append(got, c.ID)
		}
		same(f, got, want)
	}
}

// lastStatusWins mixes long runs and short ones, of old containers and of new.
func lastStatusWins(f *fixture) {
	const each = 100
	random, want := rand.New(rand.NewPCG(1, 0)), []string{}
	for n := range 3 {
		changes := submission(n+1, container.ID(n*each+1), each, "ann", nil)
		want = append(want, slices.Repeat([]string{fmt.Sprint(n+1, 0, false)}, each)...)
		for attempts := 1; attempts < 40<<n; attempts++ {
			first := container.ID(1 + random.IntN(len(want)))
			t := model.Transition{First: first, Last: min(first+container.ID(random.IntN(12)), container.ID(len(want))),
				Status: model.Status{State: container.Failed, Class: 1, Attempts: attempts, ExitCode: []*int{nil, new(0)}[attempts%2]}}
			changes.Transitions = append(changes.Transitions, t)
			for id := t.First; id <= t.Last; id++ {
				want[id-1] = fmt.Sprint(int64(id-1)/each+1, attempts, t.ExitCode != nil)
			}
		}
		f.commit(changes)
		found, err := f.Containers(f.Context(), api.Filter{}, 0, 1000)
		f.must(err)
		var got []string
		for _, c := range found {
			got = append(got, fmt.Sprint(int64(c.Group), c.Attempts, c.ExitCode != nil))
		}
		same(f, got, want)
	}
}

func partlyPurged(f *fixture) {
	f.commit(submission(1, 1, 1000, "ann", map[string]string{"a": "b"}))
	f.commit(model.Changes{Purges: []model.PurgeRun{{First: 1, Last: 900, FirstGroup: 1}}})
	for _, filter := range []api.Filter{{}, {Owner: "ann"}, {Group: 1}, {Labels: map[string]string{"a": "b"}}, {LabelNames: []string{"a"}}} {
		found, err := f.Glances(f.Context(), filter, 0, 2)
		f.must(err)
		same(f, found, []Glance{{ID: 901, State: container.Queued}, {ID: 902, State: container.Queued}})
	}
}

func historyAcrossBlocks(f *fixture) {
	f.commit(submission(1, 1000, 3000, "ann", nil))
	f.commit(model.Changes{Transitions: []model.Transition{{First: 1024, Last: 3071, Status: model.Status{State: container.Cancelled, Class: 1}}}})
	for id, want := range map[container.ID]container.State{1000: "queued", 1023: "queued", 1024: "cancelled", 2047: "cancelled", 2048: "cancelled", 3071: "cancelled", 3072: "queued", 3999: "queued"} {
		why, err := f.Why(f.Context(), id, epoch.Add(time.Hour))
		f.must(err)
		same(f, fmt.Sprint(id, why.State), fmt.Sprint(id, want))
	}
	_, err := f.Why(f.Context(), 1000, epoch.Add(-1))
	same(f, errors.Is(err, ErrNotFound), true)
}

func hostileText(f *fixture) {
	changes, text := submission(1, 1, 1, "ann", nil), "a\x00b\xffc"
	changes.Transitions = []model.Transition{{First: 1, Last: 1, Note: text, Status: model.Status{State: container.Failed, Class: 1, Outcome: container.Outcome{Message: text}}}}
	changes.Decisions = []model.Decision{{Message: text}}
	f.commit(changes)
	found, err := f.Container(f.Context(), 1)
	f.must(err)
	same(f, found.Outcome.Message, "ab\ufffdc")
}

func outputKeepsItsEnd(f *fixture) {
	first, second := wire.Attempt{Container: 1, Number: 1}, wire.Attempt{Container: 1, Number: 2}
	add := func(a wire.Attempt, offset int64, data string) {
		f.must(f.AppendOutput(f.Context(), a, wire.Chunk{Offset: offset, Data: []byte(data)}, 8))
	}
	read := func(offset int64) (text string) {
		pieces, err := f.Output(f.Context(), first, offset)
		f.must(err)
		for _, p := range pieces {
			text += fmt.Sprintf("%d@%d:%s ", p.Attempt, p.Offset, p.Data)
		}
		return text
	}
	add(wire.Attempt{Container: 2, Number: 1}, 0, "other")
	add(first, 0, "a\x00\xff")
	add(first, 0, "a")
	add(first, 1, "\x00\xffde")
	same(f, read(0), "1@0:a\x00\xff 1@3:de ")
	same(f, read(4), "1@4:e ")
	add(first, 5, "fghijkl")
	add(second, 20, "0123456789")
	same(f, read(0), "1@4:e 1@5:fghijkl 2@22:23456789 ")

	f.must(f.AppendOutput(f.Context(), second, wire.Chunk{Offset: 33}, 8)) // the node has lost the rest
	want := "1@4:e 1@5:fghijkl 2@25:56789 2@33: "
	same(f, read(0), want)
	changes := submission(1, 1, 1, "ann", nil)
	changes.Transitions = []model.Transition{{First: 1, Last: 1, Status: model.Status{State: container.Complete, Class: 1, Attempts: 2}}}
	f.commit(changes)
	backup := filepath.Join(f.dir, "backup")
	f.must(Backup(f.Context(), f.url, f.dir, backup, Keepsakes{}))
	f.url, f.dir = f.newDatabase(f.T), f.TempDir()
	_, err := Restore(f.Context(), f.url, f.dir, backup, false, epoch)
	f.must(err)
	f.reopen()
	same(f, read(0), want)
}

func tokens(f *fixture) {
	grant := api.Grant{Owner: "ann", Role: api.Viewer}
	token, err := f.CreateToken(f.Context(), epoch, grant)
	f.must(err)
	got, err := f.Grant(f.Context(), token.Token)
	f.must(err)
	same(f, got, grant)
	row, err := queryOne[string](f.Context(), f.state.reader, `SELECT id || hash || owner || role FROM tokens`)
	f.must(err)
	same(f, strings.Contains(row, token.Token), false)
	f.must(f.RevokeToken(f.Context(), token.ID))
	_, err = f.Grant(f.Context(), token.Token)
	same(f, errors.Is(err, ErrNotFound), true)
	same(f, errors.Is(f.RevokeToken(f.Context(), token.ID), ErrNotFound), true)
}

func newerSchema(f *fixture) {
	_, err := f.state.writer.ExecContext(f.Context(), `INSERT INTO state_version (version_id, is_applied) VALUES (999, TRUE)`)
	f.must(err)
	if _, err := Open(f.Context(), f.url, f.dir); err == nil || !strings.Contains(err.Error(), "newer berth") {
		f.Errorf("got %v", err)
	}
}

func TestSQLiteIsDurableAndPrivate(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	f.reopen()
	for _, d := range []database{f.state, f.output} {
		mode, err := queryOne[string](t.Context(), d.writer, `SELECT journal_mode || ' ' || synchronous FROM pragma_journal_mode, pragma_synchronous`)
		f.must(err)
		same(f, mode, "wal 2") // 2 is FULL
	}
	files, err := os.ReadDir(f.dir)
	f.must(err)
	for _, file := range files {
		info, err := file.Info()
		f.must(err)
		same(f, info.Mode().Perm(), 0o600)
	}
}
