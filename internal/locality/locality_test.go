package locality_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/berth-dispatch/berth/internal/locality"
	"github.com/berth-dispatch/berth/lib/container"
)

const gib = container.GiB

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func inputs(count int) []locality.Item {
	var items []locality.Item
	for i := range count {
		items = append(items, locality.Input(fmt.Sprint("/data/", i), gib))
	}
	return items
}

func TestAListIsASet(t *testing.T) {
	a := locality.Input("/a", gib)
	b := locality.Input("/b", 2*gib-1)
	list := locality.ListOf(a, b, a)
	equal(t, "in another order", locality.ListOf(b, a), list)
	equal(t, "its size", list.Size(), 3*gib)
	equal(t, "the largest", locality.Largest(1, []locality.Item{a, b}), locality.ListOf(b))
	equal(t, "after storage", locality.ParseList(list.Text()), list)
	equal(t, "damaged", locality.ParseList("nonsense"), "")
}

func TestALongListKeepsItsSize(t *testing.T) {
	list := locality.ListOf(inputs(500)...)
	equal(t, "its length", len(slices.Collect(list.All())), 32)
	equal(t, "its size", list.Size(), 500*gib)

	var node locality.Mounted
	node.Add(1, list)
	equal(t, "the disk for the same inputs again", node.Add(1, locality.ListOf(inputs(500)...)), 0)
}

func TestAnInputTakesDiskFromItsFirstUserToItsLast(t *testing.T) {
	genome := locality.Input("/genome", 100*gib)
	first := locality.ListOf(genome, locality.Input("/a", gib))
	second := locality.ListOf(genome, locality.Input("/b", 2*gib))

	var node locality.Mounted
	equal(t, "the first two", node.Add(2, first), 101*gib)
	equal(t, "what the next finds", node.SizeOf(second), 100*gib)
	equal(t, "in a copy", node.Clone().Add(-2, first), -101*gib)
	equal(t, "the next", node.Add(1, second), 2*gib)
	equal(t, "one of the first leaves", node.Add(-1, first), 0)
	equal(t, "the other leaves", node.Add(-1, first), -gib)
	equal(t, "the last leaves", node.Add(-1, second), -102*gib)
}

func TestAnIndexForgetsTheLeastRecentlyUsed(t *testing.T) {
	image := locality.Image("ubuntu")
	items := inputs(100)

	var index locality.Index
	for _, item := range items {
		index.Add(2, locality.ListOf(image, item), 1024*container.GiB)
		index.Add(1, locality.ListOf(image, item), 10*gib)
	}
	equal(t, "the nodes with the image", fmt.Sprint(index.Holders(image.Key)), "[n-1 n-2]")
	equal(t, "the last that fits the small disk", fmt.Sprint(index.Holders(items[91].Key)), "[n-1 n-2]")
	equal(t, "the one before", fmt.Sprint(index.Holders(items[90].Key)), "[n-2]")
	equal(t, "the last that is remembered at all", index.Has(2, items[37].Key), true)
	equal(t, "the one before", index.Has(2, items[36].Key), false)

	index.Forget(2)
	equal(t, "after a node has gone", fmt.Sprint(index.Holders(image.Key), index.Holders(items[90].Key)), "[n-1] []")
}
