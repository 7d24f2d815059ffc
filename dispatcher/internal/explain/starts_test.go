package explain_test

import (
	"strings"
	"testing"

	"github.com/berth-dispatch/berth/config"
	"github.com/berth-dispatch/berth/dispatcher/internal/explain"
	"github.com/berth-dispatch/berth/dispatcher/internal/model"
	"github.com/berth-dispatch/berth/lib/wire"
)

func TestAStallOfStartsNamesThePhaseAndKeepsTheImagePrivate(t *testing.T) {
	const image = "secret.example/tools:1"
	problems := map[wire.Activity]string{
		wire.FetchingInputs:   "cannot fetch inputs: no data arrives",
		wire.WaitingForEngine: "cannot start: the node's container engine does not answer",
		wire.PullingImage:     "cannot pull an image: every try to pull from the image's registry fails",
		"":                    "cannot start: the node reports no progress", // An older agent gives no activity.
	}
	for activity, problem := range problems {
		example := model.StartingContainer{
			ID:       1,
			Node:     2,
			Message:  "it is on n-2: pulling " + image,
			Activity: activity,
			Pull:     wire.Pull{Image: image, State: wire.PullFailing, Error: "secret words"},
		}
		stall := explain.StartsStalled(&example, 3, 5, &config.Config{})

		want := "3 containers " + problem + " (for example c-1 on n-2), and 2 more cannot start for other reasons"
		if stall.Message != want || stall.Count != 5 {
			t.Errorf("got %+v, want a count of 5 and the message %q", stall, want)
		}
		if strings.Contains(stall.Fix, "secret") || !strings.Contains(stall.Private, image) {
			t.Errorf("the image must be in the private part alone: %+v", stall)
		}
	}
}
