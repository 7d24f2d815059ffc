package sim_test

// These tests cover a container's place in its queue, and when it is expected to start.

import (
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/lib/container"
)

func (c *cluster) findInQueue(id container.ID) model.QueuePlace {
	return c.Do(model.FindInQueue{Container: id}).Place
}

func TestAPlaceIsAmongTheWaitingContainersOfOneClass(t *testing.T) {
	c := newCluster(t, oneType+"pool: {max_nodes: 1}")
	c.submit(work(4, 4, time.Hour))
	c.submit(work(2, 3, time.Hour))
	c.await(1, container.Running, 2*bootTime)

	equal(t, "a running container", c.findInQueue(1), model.QueuePlace{})
	equal(t, "an unknown container", c.findInQueue(99), model.QueuePlace{})
	place := c.findInQueue(3)
	equal(t, "position", place.Position, 2)
	equal(t, "length", place.Length, 3)
	equal(t, "a start is expected", !place.ExpectedStart.IsZero(), false)
	equal(t, "position in another class", c.findInQueue(5).Position, 1)

	c.change(model.Cancel, 2)
	equal(t, "position after a cancellation", c.findInQueue(3).Position, 1)
}

func TestAStartIsExpectedAtTheEndOfABootOnceOneHasBeenTimed(t *testing.T) {
	c := newCluster(t, oneType)
	c.submit(work(1, 4, time.Hour))
	c.RunFor(bootTime / 2)
	equal(t, "the first boot", c.findInQueue(1).ExpectedStart, time.Time{})
	c.await(1, container.Running, bootTime)

	c.submit(work(1, 4, time.Hour))
	c.RunFor(bootTime / 2)
	expected := c.findInQueue(2).ExpectedStart
	c.await(2, container.Running, bootTime)
	equal(t, "the error of the estimate", c.Now().Sub(expected).Round(time.Second), 0)
}

func TestAStartIsExpectedWhenOtherWorkShouldLeaveRoom(t *testing.T) {
	c := newProductionCluster(t, "")
	c.occupyOneNode()
	c.submit(align(1, 20*time.Second))

	// Container 2 ends at 101 s, and the estimate is rounded up.
	place := c.findInQueue(3)
	equal(t, "reason", place.Reason.Code, container.SlotSoon)
	equal(t, "expected start", place.ExpectedStart.Sub(sim.Epoch()), 110*time.Second)
}
