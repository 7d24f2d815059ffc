package explain_test

import (
	"testing"

	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/api"
	"github.com/berth-dispatch/berth/lib/container"
)

// soldOutCluster is a cluster in which most work has waited for a sold-out type since 10s.
func soldOutCluster() *model.ClusterHistory {
	soldOut := model.Summary{
		Reasons:  map[container.ReasonCode]int{container.CloudCapacity: 5, container.Held: 2, container.MaxNodes: 3},
		Examples: []container.Reason{reason(container.CloudCapacity, "m.4 is sold out")},
	}
	return &model.ClusterHistory{
		At:           at(60),
		Summary:      soldOut,
		CauseChanges: []model.PastSummary{{At: at(10), Summary: soldOut}, {At: at(0)}},
	}
}

func TestTheMostCommonCauseComesFirst(t *testing.T) {
	coretest.Equal(t, "causes", explain.Cluster(soldOutCluster()).Causes, []api.Cause{
		{Reason: reason(container.CloudCapacity, "m.4 is sold out"), Count: 5, Fix: container.CloudCapacity.Fix()},
		{Reason: reason(container.MaxNodes, ""), Count: 3, Fix: container.MaxNodes.Fix()},
		{Reason: reason(container.Held, ""), Count: 2, Fix: container.Held.Fix()},
	})
}

func TestTheClustersTimelineMergesCausesLaunchesAndOutages(t *testing.T) {
	history := soldOutCluster()
	history.Launches = []model.PastDecision{launchAt(20, "c.4"), launchAt(10, "m.4")}
	history.Outages = []model.ClusterOutage{{Outage: model.Outage{Began: at(30), Ended: at(45)}}}

	wantTimeline(t, explain.Cluster(history).Timeline,
		"0s for 10s: nothing waits",
		"10s launch: 1 × m.4",
		"10s cloud_capacity for 20s: waiting: 5 cloud_capacity, 2 held, 3 max_nodes",
		"20s launch: 1 × c.4",
		"30s dispatcher_down for 15s: no dispatcher is known to have run",
		"45s for 15s: a dispatcher started; nothing waits",
	)
}

func TestAStallIsTheMainCauseHoweverFewItHoldsUp(t *testing.T) {
	stall := model.Stall{Reason: reason(container.CloudError, "the image is gone"), Since: at(-60)}
	summary := model.Summary{
		Reasons: map[container.ReasonCode]int{container.CloudError: 1, container.Held: 100},
		Stalls:  []model.Stall{stall},
	}
	why := explain.Cluster(&model.ClusterHistory{
		At:           at(5),
		Summary:      summary,
		CauseChanges: []model.PastSummary{{At: at(0), Summary: summary}},
	})

	coretest.Equal(t, "stalls", why.Stalls, []api.Stall{{Reason: stall.Reason, Since: at(-60)}})
	wantTimeline(t, why.Timeline, "0s cloud_error for 5s: waiting: 1 cloud_error, 100 held; stalled: the image is gone")
}

func TestDuringAnOutageThatIsTheOnlyCause(t *testing.T) {
	history := soldOutCluster()
	history.Outages = []model.ClusterOutage{{Outage: model.Outage{Began: at(30), Ended: at(90)}}}

	const message = "no dispatcher is known to have run since 2030-01-01T00:00:30Z, and the counts are from then"
	coretest.Equal(t, "causes", explain.Cluster(history).Causes, []api.Cause{
		{Reason: reason(container.DispatcherDown, message), Count: 10, Fix: container.DispatcherDown.Fix()},
	})
}
