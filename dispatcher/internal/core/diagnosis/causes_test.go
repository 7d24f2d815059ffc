package diagnosis_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/cloud"
	"github.com/berth-dispatch/berth/dispatcher/internal/core/coretest"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/container"
	"github.com/berth-dispatch/berth/scheduler"
)

// allSoldOut returns the diagnosis of work whose every offering has been refused since the start.
func allSoldOut() *model.Diagnosis {
	o := coretest.OnDemand("m.4", "a")
	fault := model.Fault{
		Code:    container.CloudCapacity,
		In:      model.AttributeOffering,
		Example: o,
		Err:     &cloud.Error{Class: cloud.NoCapacity},
		Since:   coretest.At(0),
		Noticed: coretest.At(0),
	}
	return &model.Diagnosis{Fault: fault, Unresolved: true, NoAlternative: true, Smallest: o}
}

func nothingBoots() *model.Diagnosis {
	d := allSoldOut()
	d.Code = container.BootFailing
	d.Stage = model.BootStage
	d.In = model.AttributeAll
	d.Err = nil
	return d
}

// inherit gives one container each of the codes, and returns what they become. A wait is written as "2 cloud_quota".
func (f *fixture) inherit(codes ...container.ReasonCode) []string {
	var class scheduler.Class
	var planned []scheduler.Wait
	for i, code := range codes {
		class.Waiting = append(class.Waiting, container.ID(i+1))
		planned = append(planned, scheduler.Wait{Count: 1, Reason: container.Reason{Code: code}})
	}
	original := slices.Clone(planned)
	waits := [][]scheduler.Wait{planned}
	f.monitor.InheritCauses([]scheduler.Class{class}, waits)
	coretest.Equal(f.t, "the slice that other classes may share", planned, original)

	var got []string
	for _, wait := range waits[0] {
		got = append(got, fmt.Sprintf("%d %s", wait.Count, wait.Reason.Code))
	}
	return got
}

func TestRetriesAndTheLimitsThatTheyFillInheritTheFault(t *testing.T) {
	f := newFixture(t)
	f.capacity.diagnosis = allSoldOut()
	got := f.inherit(container.NodeBooting, container.Launching, container.RateLimited, container.MaxNodes, container.OwnerLimit)
	coretest.Equal(t, "waits", got, []string{"1 node_booting", "3 cloud_capacity", "1 owner_limit"})
}

func TestABootingProbeInheritsAFaultOfBoots(t *testing.T) {
	f := newFixture(t)
	f.capacity.diagnosis = nothingBoots()
	coretest.Equal(t, "waits", f.inherit(container.NodeBooting, container.BootFailing), []string{"2 boot_failing"})
}

func TestALimitThatWorkingNodesFillStaysTheReason(t *testing.T) {
	f := newFixture(t)
	f.Config.Pool.MaxNodes = 2
	f.capacity.diagnosis = nothingBoots()
	f.newNode()
	f.BootingNode(coretest.OnDemand("m.4", "a"))
	coretest.Equal(t, "with a node that will not boot", f.inherit(container.MaxNodes), []string{"1 boot_failing"})

	f.newNode()
	coretest.Equal(t, "with two that work", f.inherit(container.MaxNodes), []string{"1 max_nodes"})
}

func TestALaunchInheritsNothingOnceAnotherHasWorked(t *testing.T) {
	f := newFixture(t)
	f.capacity.diagnosis = allSoldOut()
	f.capacity.diagnosis.Unresolved = false
	coretest.Equal(t, "waits", f.inherit(container.Launching), []string{"1 launching"})
}

func TestAFailureFromBeforeTheWorkArrivedIsNotInheritedIfThereAreAlternatives(t *testing.T) {
	f := newFixture(t)
	f.capacity.diagnosis = allSoldOut()
	f.capacity.diagnosis.NoAlternative = false
	coretest.Equal(t, "earlier work", f.inherit(container.Launching), []string{"1 cloud_capacity"})

	f.work.queuedAt = coretest.At(time.Second)
	coretest.Equal(t, "later work", f.inherit(container.Launching), []string{"1 launching"})
}
