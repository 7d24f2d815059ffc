package sim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/dispatcher/internal/sim"
	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

func genome() locality.Item { return locality.Input("s3://data/genome", 100*container.GiB) }

// trySubmitWith submits a request as the service does, when it has measured the given read-only inputs.
func (c *cluster) trySubmitWith(r container.Request, readOnly ...locality.Item) model.Answer {
	c.config.Fill(&r)
	inputs := model.MeasuredInputs{ReadOnly: locality.ListOf(readOnly...), Large: locality.ListOf(readOnly...)}
	return c.Do(model.Submit{Requests: []container.Request{r}, Inputs: []model.MeasuredInputs{inputs}})
}

func (c *cluster) submitWith(r container.Request, readOnly ...locality.Item) container.ID {
	c.t.Helper()
	answer := c.trySubmitWith(r, readOnly...)
	must(c.t, answer.Err)
	return answer.Groups[0].First
}

// diskInGiB returns what "berth nodes" says is reserved on all the nodes together, and what they have.
func (c *cluster) diskInGiB() (used, size int) {
	c.t.Helper()
	nodes, err := c.store.Nodes(c.t.Context())
	must(c.t, err)
	for _, n := range nodes {
		used += int(n.Used.Disk / container.GiB)
		size += int(n.Size.Disk / container.GiB)
	}
	return used, size
}

func TestFiftyContainersShareOneInputOnOneNode(t *testing.T) {
	c := newProductionCluster(t, "max_nodes: 1")
	c.submitWith(work(50, 1, time.Hour, diskGiB(1)), genome())
	c.restart()
	c.await(50, container.Running, 2*bootTime)
	used, size := c.diskInGiB()
	equal(t, "GiB reserved", used, 150)
	atMost(t, "GiB bought", size, 165)

	// After a restart, the node still has room for work that brings nothing new, and for no other.
	c.restart()
	c.RunFor(time.Second) // The catalogue is looked up again.
	joins := c.submitWith(work(1, 1, time.Hour), genome())
	other := c.submitWith(work(1, 1, time.Minute), locality.Input("s3://data/other", 100*container.GiB))
	c.await(51, container.Running, time.Minute)
	c.expect(joins, container.Running, "")
	c.expect(other, container.Queued, container.MaxNodes)

	c.await(52, container.Complete, 2*time.Hour)
	used, _ = c.diskInGiB()
	equal(t, "GiB reserved at the end", used, 0)
	equal(t, "machines", c.machineCount(), 1)
}

func TestTasksThatArriveOneByOneShareAnInput(t *testing.T) {
	play := func(readOnly func(task int) []locality.Item) (nodes, used, size int) {
		c := newProductionCluster(t, "max_nodes: 10")
		for task := range 50 {
			c.submitWith(work(1, 1, time.Hour, diskGiB(1)), readOnly(task)...)
			c.RunFor(time.Second)
		}
		c.await(50, container.Running, 5*bootTime)
		c.storedContainers()
		used, size = c.diskInGiB()
		return c.machineCount(), used, size
	}

	nodesWithoutInputs, _, sizeWithoutInputs := play(func(int) []locality.Item { return nil })
	nodes, used, size := play(func(task int) []locality.Item {
		return []locality.Item{genome(), locality.Input(fmt.Sprint("s3://data/sample", task), 2*container.GiB)}
	})
	atMost(t, "nodes", nodes, nodesWithoutInputs)
	equal(t, "GiB reserved", used, nodes*100+50*3)
	atMost(t, "GiB bought", size, sizeWithoutInputs+nodes*100)
}

func TestReadOnlyInputsOfTheirOwnDoNotGiveEachTaskAClass(t *testing.T) {
	classes := 0
	countClasses := func(o *sim.Options) {
		o.AfterStep = func(out *model.Output) error {
			classes += len(out.Changes.Classes)
			return nil
		}
	}
	c := newProductionCluster(t, "max_nodes: 0", withoutStore, countClasses)
	for task := range 2000 {
		sample := locality.Input(fmt.Sprint("s3://data/sample", task/2), container.GiB+container.Bytes(task/2)*container.MiB)
		c.submitWith(work(1, 1, time.Hour, held), genome(), sample)
	}
	atMost(t, "classes", classes, 150)
}

func TestAReplacementDoesNotReserveAReadOnlyInputTwice(t *testing.T) {
	t.Parallel()
	c := newProductionCluster(t, "max_nodes: 0")
	// After this many different inputs, the next is counted as its container's own disk.
	var id container.ID
	var sample locality.Item
	for task := range 70 {
		sample = locality.Input(fmt.Sprint("s3://data/sample", task), 8*container.GiB)
		id = c.submitWith(work(1, 1, time.Hour, held), sample)
	}
	equal(t, "the old container's disk", c.container(id).Resources.Disk, 8*container.GiB)
	c.change(model.Cancel, id)

	submit, _ := c.planRerun(id)
	equal(t, "the disk that the replacement asks for beside its input", submit.Requests[0].Resources.Disk, 0)
}

func TestAnInputThatNoNodeCouldHoldIsRefused(t *testing.T) {
	c := newProductionCluster(t, "max_nodes: 1", withoutStore)
	answer := c.trySubmitWith(work(1, 1, time.Hour), locality.Input("s3://data/all", 100*1024*container.GiB))
	if answer.Err == nil || !strings.Contains(answer.Err.Error(), "that includes 100TiB of read_only inputs") {
		t.Errorf("got %v, want a refusal that blames the input", answer.Err)
	}
}

func TestWorkReturnsToTheNodeThatHasItsInputOrImage(t *testing.T) {
	c := newProductionCluster(t, "idle_timeout: 1h")
	input := func(i int) locality.Item { return locality.Input(fmt.Sprint("s3://data/", i), container.GiB) }
	task := func(image int, duration time.Duration) container.Request {
		r := work(1, 2, duration, onTypes("c.2"))
		r.Image = fmt.Sprint("tool:", image)
		return r
	}
	nodeOf := func(id container.ID) container.NodeID { return c.container(id).Node }

	var first []container.ID
	for i := range 5 {
		first = append(first, c.submitWith(task(i, 10*time.Minute), input(i)))
	}
	c.await(5, container.Running, 3*bootTime)
	c.restart()
	c.await(5, container.Complete, time.Hour)

	byInput := c.submitWith(task(0, time.Minute), input(3))
	byImage := c.submitWith(task(4, time.Minute))
	equal(t, "the node for an input", nodeOf(byInput), nodeOf(first[3]))
	equal(t, "the node for an image", nodeOf(byImage), nodeOf(first[4]))

	// A container that is too short for its start to be reported leaves its image behind too.
	newImage := c.submitWith(task(5, 0), input(2))
	c.await(8, container.Complete, time.Hour)
	equal(t, "the node for the new image", nodeOf(c.submitWith(task(5, 0))), nodeOf(newImage))
}
