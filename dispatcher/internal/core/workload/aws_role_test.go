package workload_test

import (
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/internal/protocol/capability"
	"github.com/berth-dispatch/berth/lib/container"
)

func (f *fixture) queuesNeedingRole() []bool {
	var needed []bool
	for _, class := range f.work.Queues.Snapshot() {
		needed = append(needed, class.Needs.Capabilities.Has(capability.AWSRole))
	}
	return needed
}

func TestWaitingWorkNeedsANewAgentOnlyWhileItsOwnerHasARole(t *testing.T) {
	f := newFixture(t)
	stored := f.storedWork(row(1, 3, model.Status{State: container.Queued}))

	f.Config.Owners = map[string]config.Owner{"ann": {AWSRole: "arn:aws:iam::111122223333:role/ann"}}
	f.load(stored)
	f.submit(container.Request{}, container.Request{Owner: "bob"})
	coretest.Equal(t, "ann's one queue and bob's, once ann has a role", f.queuesNeedingRole(), []bool{true, false})

	stored.Classes[0].Needs.Capabilities = capability.AWSRole
	f.Config.Owners = nil
	f.load(stored)
	coretest.Equal(t, "ann's queue, once the role is removed", f.queuesNeedingRole(), []bool{false})
}
